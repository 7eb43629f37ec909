// Corrupts memory or results under rocm-probe on a real NVIDIA GPU, to show that its checks can fail there.
//
//     cc -shared -fPIC -o faults.so e2e/cuda-faults.c
//     FAULT=vram LD_PRELOAD=./faults.so rocm-probe conformance --case 'vram.*'
//
// FAULT=vram  flips bit 4 of the byte at offset 40 GiB + 12345, once, between two passes
// FAULT=sm    makes the chip cases' kernels flip the lowest bit of their answer on SM 77
// FAULT=gemm  flips the bit that is BIT bits past byte 1000 of the product, in call number CALL of the library
// FAULT=copy  cuts the length of each copy within the device to 32 bits, and sends those of one page 4 GiB too low
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t Word;

static void *(*real_dlsym)(void *, const char *);
static int (*real)();

static void flip(Word address, int bit) {
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    int (*wait)(void) = real_dlsym(cuda, "cuCtxSynchronize");
    int (*download)(void *, Word, size_t) = real_dlsym(cuda, "cuMemcpyDtoH_v2");
    int (*upload)(Word, void *, size_t) = real_dlsym(cuda, "cuMemcpyHtoD_v2");
    unsigned char byte;
    if (wait() || download(&byte, address, 1)) abort();
    byte ^= 1 << bit;
    if (upload(address, &byte, 1) || wait()) abort();
}

static int launch(void *kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void *stream, Word **arguments,
                  void *extra) {
    static int passes;
    int status = real(kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra);
    // Only the pattern's kernel has so many workgroups. Its arguments start with a chunk and its first cell's number.
    if (gx == 16384 && *arguments[1] * 16 == 40ull << 30 && ++passes == 3) flip(*arguments[0] + 12345, 4);
    return status;
}

static int compile(void *program, const char *source, const char *name, int count, void *headers, void *names) {
    const char *mark = "keep_in_register(answer);";
    char *changed;
    size_t length;
    FILE *out = open_memstream(&changed, &length);
    for (const char *at; (at = strstr(source, mark)); source = at + strlen(mark)) {
        fprintf(out, "%.*s answer ^= before == 77; %s", (int)(at - source), source, mark);
    }
    fputs(source, out);
    fclose(out);
    return real(program, changed, name, count, headers, names);
}

static int gemm(void *handle, int ta, int tb, int m, int n, int k, void *alpha, Word a, int at, int lda, Word b, int bt,
                int ldb, void *beta, Word c, int ct, int ldc, int sum, int algorithm) {
    static int calls;
    int status = real(handle, ta, tb, m, n, k, alpha, a, at, lda, b, bt, ldb, beta, c, ct, ldc, sum, algorithm);
    if (++calls == atoi(getenv("CALL"))) flip(c + 1000 + atoi(getenv("BIT")) / 8, atoi(getenv("BIT")) % 8);
    return status;
}

static int copy(Word to, Word from, size_t bytes) {
    return real(bytes == 4096 ? to - (4ull << 30) : to, from, (size_t)(uint32_t)bytes);
}

void *dlsym(void *library, const char *name) {
    static const struct { const char *fault, *name; void *stand_in; } faults[] = {
        {"vram", "cuLaunchKernel", launch},
        {"sm", "nvrtcCreateProgram", compile},
        {"gemm", "cublasGemmEx", gemm},
        {"copy", "cuMemcpyDtoD_v2", copy},
    };
    real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    void *found = real_dlsym(library, name);
    for (size_t at = 0; found && at < sizeof faults / sizeof *faults; at++) {
        if (!strcmp(name, faults[at].name) && !strcmp(getenv("FAULT"), faults[at].fault)) {
            real = found;
            return faults[at].stand_in;
        }
    }
    return found;
}
