/* Prints the result of net.c's self-check on the serial port, and halts. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <stdlib.h>

#include "net.h"

static void send_string(const char *string) {
    for (; *string; string++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = (uint8_t)*string;
    }
}

int main(void) {
    char digits[8];
    UCSR0B = 1 << TXEN0;
    send_string("failures=");
    send_string(itoa(net_self_check(), digits, 10));
    send_string("\n");
    cli();
    sleep_mode(); /* simavr exits at a sleep without interrupts */
    return 0;
}
