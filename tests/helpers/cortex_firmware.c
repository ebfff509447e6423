/* A minimal program around net.c. It prints one number through semihosting, and exits. */
#include <stdint.h>

#ifdef NET_NO_FLOAT
typedef int32_t net_value;
#define predict net_predict_integer
#define check net_check_integer
#else
typedef float net_value;
#define predict net_predict
#define check net_check
#endif

void predict(const net_value *columns, net_value *outputs);
int check(const net_value *columns);
int net_self_check(void);
void reset(void);
extern volatile uint32_t data_source[], data_start[], data_end[], free_start[], stack_top[];

static void call_semihosting(int operation, const void *argument) {
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

__attribute__((noinline)) static uint32_t compute_result(void) {
#if defined(MEASURE_STACK)
    enum { FILL_PATTERN = 0x5a5aa5a5, MAX_VALUE_COUNT = 512 };
    net_value columns[MAX_VALUE_COUNT], outputs[MAX_VALUE_COUNT];
    volatile uint32_t *top, *word;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (word = free_start; word < top; word++) *word = FILL_PATTERN;
    for (int value = 1; value < 100000; value *= 7) {
        for (int column = 0; column < MAX_VALUE_COUNT; column++) columns[column] = (net_value)value;
        predict(columns, outputs);
    }
    for (word = free_start; *word == FILL_PATTERN;) word++;
    return (uint32_t)(top - word) * sizeof *word;
#elif defined(NET_SELF_CHECK)
    return (uint32_t)net_self_check();
#elif defined(PREDICT)
    predict((net_value *)free_start, (net_value *)free_start);
#ifdef CHECK_RANGE
    free_start[0] = (uint32_t)check((net_value *)free_start);
#endif
#endif
    return free_start[0];
}

void reset(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* enables the floating-point unit */
#endif
    for (int word = 0; data_start + word < free_start; word++)
        data_start[word] = data_start + word < data_end ? data_source[word] : 0;
    char digits[9]; /* in hexadecimal, since a Cortex-M0 needs a library routine to divide */
    const uint32_t result = compute_result();
    for (int index = 0; index < 8; index++) digits[index] = "0123456789abcdef"[result >> (28 - 4 * index) & 15];
    digits[8] = 0;
    call_semihosting(0x04, digits);
    call_semihosting(0x18, (void *)0x20026);
}

__attribute__((section(".vectors"), used)) static const struct {
    volatile uint32_t *stack;
    void (*start)(void);
} vectors = {stack_top, reset};
