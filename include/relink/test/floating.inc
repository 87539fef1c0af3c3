/* Part of relink/test.h: prints floating-point numbers where printf cannot, as in newlib-nano.
 *
 * It uses only integers, so it needs neither an FPU nor its emulation. */

/* The leading decimal digits of a number, and the power of ten of the first. */
struct relink_test_significand {
    unsigned char digits[32];
    int power;
};

/* Multiplies by `factor` and adds `carry` to the digit at `last`. Digits that no longer fit are dropped. */
RELINK_TEST_FUNCTION_ void relink_test_scale(struct relink_test_significand *number, int last, int factor, int carry) {
    for (; last >= 0; last--) {
        carry += number->digits[last] * factor;
        number->digits[last] = (unsigned char)(carry % 10);
        carry /= 10;
    }
    if (!carry) return;
    memmove(number->digits + 1, number->digits, sizeof number->digits - 1);
    number->digits[0] = (unsigned char)carry;
    number->power++;
}

/* Prints mantissa * 2^exponent, which is not 0, in the layout of %g. */
RELINK_TEST_FUNCTION_ void relink_test_print_scaled(uint64_t mantissa, int exponent, int precision) {
    struct relink_test_digits start;
    struct relink_test_significand number = {{0}, -1};
    const char *at = relink_test_decimal(&start, mantissa);
    int i, point, last = (int)sizeof number.digits - 1;
    for (; *at; at++) number.digits[++number.power] = (unsigned char)(*at - '0');
    for (; exponent > 0; exponent--) relink_test_scale(&number, last, 2, 0);
    for (; exponent < 0; exponent++, number.power--) relink_test_scale(&number, last, 5, 0);
    /* Half rounds to even. */
    while (last > precision && !number.digits[last]) last--;
    if (number.digits[precision] + (last > precision || number.digits[precision - 1] % 2) > 5)
        relink_test_scale(&number, precision - 1, 1, 1);
    point = number.power < -4 || number.power >= precision ? 0 : number.power;
    for (last = precision - 1; last > point && !number.digits[last];) last--;
    for (i = point < 0 ? point : 0; i <= last; i++)
        relink_test_say(i == point && i < last ? "%d." : "%d", i < 0 ? 0 : number.digits[i]);
    if (point != number.power) relink_test_say("e%c%02d", number.power < 0 ? '-' : '+', abs(number.power));
}

/* A long double that is wider than a double is shown rounded to one. */
RELINK_TEST_FUNCTION_ void relink_test_print_floating(const void *value, size_t size) {
    union {
        uint32_t single;
        uint64_t twice;
        double rounded;
        long double extended;
    } number;
    int is_single = size == 4, fraction_bits = is_single ? 23 : 52, largest = is_single ? 0xff : 0x7ff;
    memcpy(&number, value, size);
    if (size > sizeof(double)) number.rounded = (double)number.extended;
    uint64_t bits = is_single ? number.single : number.twice, unit = (uint64_t)1 << fraction_bits;
    uint64_t fraction = bits & (unit - 1);
    int exponent = (int)(bits >> fraction_bits) & largest, bias = largest / 2 + fraction_bits;
    if (bits >> (is_single ? 31 : 63)) relink_test_say("-");
    if (exponent == largest) relink_test_say(fraction ? "nan" : "inf");
    else if (exponent) relink_test_print_scaled(unit | fraction, exponent - bias, is_single ? 9 : 17);
    else if (fraction) relink_test_print_scaled(fraction, 1 - bias, is_single ? 9 : 17);
    else relink_test_say("0");
}
