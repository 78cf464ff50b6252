// Finds the instruction sets that this CPU and its operating system support.
#include "kernels.h"

enum { MAX_KERNELS = 8 };

extern const Kernels reference_kernels;

#if defined(__x86_64__)
#include <cpuid.h>

extern const Kernels avx512_vnni_kernels, avx512_kernels, avx_vnni_kernels, avx2_kernels;

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Registers;

// A leaf that the CPU lacks gives zeros.
static Registers cpuid(unsigned leaf, unsigned subleaf) {
    Registers result = {0};
    __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
    return result;
}

static bool has_all(unsigned flags, unsigned wanted) {
    return (flags & wanted) == wanted;
}

static int list_vector_kernels(const Kernels **list) {
    enum { SAVES_256_BITS = 0x06, SAVES_512_BITS = 0xe6, AVX_VNNI = 1 << 4 };
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) {
        return 0;
    }
    // The operating system must save the wide registers when it switches threads.
    Registers saved;
    __asm__("xgetbv" : "=a"(saved.eax), "=d"(saved.edx) : "c"(0));
    Registers features = cpuid(7, 0);
    bool has_avx2 = has_all(saved.eax, SAVES_256_BITS) && has_all(features.ebx, bit_AVX2);
    bool has_avx512 = has_avx2 && has_all(saved.eax, SAVES_512_BITS) &&
                      has_all(features.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ);
    int count = 0;
    if (has_avx512 && has_all(features.ecx, bit_AVX512VNNI)) {
        list[count++] = &avx512_vnni_kernels;
    }
    if (has_avx512) {
        list[count++] = &avx512_kernels;
    }
    if (has_avx2 && features.eax >= 1 && has_all(cpuid(7, 1).eax, AVX_VNNI)) {
        list[count++] = &avx_vnni_kernels;
    }
    if (has_avx2) {
        list[count++] = &avx2_kernels;
    }
    return count;
}

#elif defined(__aarch64__)
#if defined(__linux__)
#include <sys/auxv.h>
#endif

extern const Kernels neon_dot_kernels;

static int list_vector_kernels(const Kernels **list) {
#if defined(__linux__) // Every Mac with an Arm core has the dot product.
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) {
        return 0;
    }
#endif
    list[0] = &neon_dot_kernels;
    return 1;
}
#endif

const Kernels *galvan_kernels(int index) {
    const Kernels *list[MAX_KERNELS];
    int count = list_vector_kernels(list);
    list[count++] = &reference_kernels;
    return index >= 0 && index < count ? list[index] : NULL;
}

const char *galvan_kernels_name(const Kernels *kernels) {
    return kernels->name;
}

int galvan_kernels_weight_bits(const Kernels *kernels) {
    return kernels->weight_bits;
}
