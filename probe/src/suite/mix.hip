// Scatters a word's bits. No two words give the same result, so a difference is never lost.
DEVICE u32 mix(u32 value) {
    u32 product = (value + 0x9e3779b9u) * 0x85ebca6bu;
    return product ^ product >> 15;
}

DEVICE u32 sum_over_wave(u32 value) {
    for (int mask = 1; mask < WAVE; mask *= 2) value += shuffle_xor(value, mask);
    return value;
}
