template <class T, int COUNT> using Vector = T __attribute__((ext_vector_type(COUNT)));

// The row of the result that a lane has in its register `index`.
template <int LANES, int SIZE, class Out> DEVICE int result_row(int lane, int index) {
    if (LANES == 64) return sizeof(Out) == 8 ? 4 * index + lane / SIZE : index / 4 * 8 + lane / SIZE * 4 + index % 4;
#ifdef __GFX12__
    return lane / SIZE * 8 + index;
#else
    return 2 * index + lane / SIZE;
#endif
}

// One wavefront multiplies A (SIZE x 32, by rows) and B (32 x SIZE, by columns), an instruction at a time.
// A lane gives each instruction a `Part` of one row and of one column, and gets back elements of one column.
template <int LANES, int SIZE, class Part, class In, class Out, class Instruction>
DEVICE void product(const In* a, const In* b, Out* out, Instruction multiply_add) {
    constexpr int held = sizeof(Part) / sizeof(In), results = SIZE * SIZE / LANES;
    // On gfx11 a lane holds the instruction's whole row, and the upper lanes repeat the lower.
    constexpr int parts = held == 16 ? 1 : LANES / SIZE;
    int lane = threadIdx.x, first = lane % SIZE * 32 + lane / SIZE % parts * held;
    Vector<Out, results> sums = 0;
    for (int k = 0; k < 32; k += parts * held) {
        Part row, column;
        __builtin_memcpy(&row, &a[first + k], sizeof(Part));
        __builtin_memcpy(&column, &b[first + k], sizeof(Part));
        sums = multiply_add(row, column, sums);
    }
    for (int index = 0; index < results; index++) {
        out[result_row<LANES, SIZE, Out>(lane, index) * SIZE + lane % SIZE] = sums[index];
    }
}
