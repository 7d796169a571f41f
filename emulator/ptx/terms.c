#include "emulator/ptx/terms.h"

#include <locale.h>
#include <stdlib.h>

// The host program's locale may write 1,5.
static uint64_t decimal_bits(const char *text, char **out_end) {
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0), before = uselocale(plain);
    double value = strtod(text, out_end);
    uselocale(before);
    if (plain)
        freelocale(plain);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static Term parse_number(Lexer *lexer) {
    bool negative = lexer_accept_mark(lexer, '-');
    Slice text = lexer_expect(lexer, TOKEN_NUMBER, "an operand");
    int prefix = text.length > 2 && text.start[0] == '0' ? text.start[1] | 0x20 : 0;
    Term term = {.kind = TERM_INTEGER};
    char *end;
    if (prefix == 'f' || prefix == 'd') {
        term.kind = prefix == 'f' ? TERM_FLOAT32 : TERM_FLOAT64;
        term.value = strtoull(text.start + 2, &end, 16);
    } else if (prefix == 'b') {
        term.value = strtoull(text.start + 2, &end, 2);
    } else if (prefix != 'x' && text.length &&
               strchr(".eE", text.start[strspn(text.start, "0123456789")])) {
        term.kind = TERM_FLOAT64;
        term.value = decimal_bits(text.start, &end);
    } else {
        term.value = strtoull(text.start, &end, 0);
    }
    if (end + (*end == 'U') != text.start + text.length)
        lexer_fail(lexer, "`%.*s` is not a number", SHOWN(text));
    if (negative && term.kind == TERM_INTEGER)
        term.value = -term.value;
    else if (negative)
        term.value ^= (uint64_t)1 << (term.kind == TERM_FLOAT32 ? 31 : 63);
    return term;
}

static Term parse_scalar(Lexer *lexer) {
    Term term = {.kind = TERM_NAME, .negated = lexer_accept_mark(lexer, '!'), .name = {"", 0}};
    if (lexer->token.kind != TOKEN_WORD)
        return parse_number(lexer);
    term.name = lexer_take(lexer).text;
    if (slice_is(term.name, "WARP_SZ"))
        return (Term){.kind = TERM_INTEGER, .value = 32};
    if (slice_is(term.name, "generic") && lexer_accept_mark(lexer, '(')) {
        term.generic = true;
        term.name = lexer_expect(lexer, TOKEN_WORD, "a variable");
        lexer_expect_mark(lexer, ')');
    }
    while (lexer_accept_mark(lexer, '+') || lexer_sees_mark(lexer, '-'))
        term.value += parse_number(lexer).value;
    return term;
}

static Term parse_list(Lexer *lexer, Arena *arena, char closing) {
    Terms items = {0};
    if (!lexer_sees_mark(lexer, closing)) {
        do
            PUSH(arena, &items, parse_scalar(lexer));
        while (lexer_accept_mark(lexer, ','));
    }
    lexer_expect_mark(lexer, closing);
    return (Term){.kind = TERM_LIST, .items = items.items, .count = items.count};
}

Term parse_term(Lexer *lexer, Arena *arena) {
    if (lexer_accept_mark(lexer, '{'))
        return parse_list(lexer, arena, '}');
    if (lexer_accept_mark(lexer, '('))
        return parse_list(lexer, arena, ')');
    if (lexer_accept_mark(lexer, '[')) {
        Term address = parse_scalar(lexer);
        address.kind = TERM_ADDRESS;
        if (!lexer_accept_mark(lexer, ',')) {
            lexer_expect_mark(lexer, ']');
            return address;
        }
        if (lexer_accept_mark(lexer, '{')) {
            Term coordinates = parse_list(lexer, arena, '}');
            address.items = coordinates.items;
            address.count = coordinates.count;
        }
        lexer_skip_past(lexer, ']'); // a texture has more, and its instruction is refused later
        return address;
    }
    Term first = parse_scalar(lexer);
    if (!lexer_accept_mark(lexer, '|'))
        return first;
    Term both[] = {first, parse_scalar(lexer)};
    return (Term){.kind = TERM_PAIR, .items = arena_copy(arena, both, sizeof both), .count = 2};
}

void parse_initialiser(Lexer *lexer, Arena *arena, Terms *values) {
    int depth = 0;
    do {
        while (lexer_accept_mark(lexer, '{'))
            depth++;
        PUSH(arena, values, parse_scalar(lexer));
        while (depth > 0 && lexer_accept_mark(lexer, '}'))
            depth--;
    } while (depth > 0 && lexer_accept_mark(lexer, ','));
    if (depth > 0)
        lexer_fail_expecting(lexer, "`}`");
}

uint64_t literal_bits(const Term *term, Type type) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } from = {term->value}, to = {0};
    double value = term->kind == TERM_FLOAT32   ? from.narrow
                   : term->kind == TERM_FLOAT64 ? from.wide
                                                : (double)(int64_t)term->value;
    if (type == TYPE_F32 && term->kind != TERM_FLOAT32)
        to.narrow = (float)value;
    else if (type == TYPE_F64 && term->kind != TERM_FLOAT64)
        to.wide = value;
    else
        to = from;
    return to.bits;
}
