// A PTX module as it is written: functions, statements and scoped names, with no meaning attached.
#pragma once

#include "emulator/map.h"
#include "emulator/ptx/types.h"
#include "support/core/array.h"

typedef enum __attribute__((packed)) {
    TERM_NAME,    // name + value
    TERM_ADDRESS, // [name + value]; the name may be empty, and items are a tensor's coordinates
    TERM_INTEGER,
    TERM_FLOAT32, // the value holds the bits
    TERM_FLOAT64,
    TERM_LIST, // {a, b} or (a, b)
    TERM_PAIR, // a|b
} TermKind;

typedef struct Term {
    TermKind kind;
    bool negated; // !name
    bool generic; // generic(name), in an initialiser
    int count;
    struct Term *items;
    Slice name;
    uint64_t value;
} Term;

typedef ARRAY(Term) Terms;

typedef struct {
    int file, line; // 0 if unknown
} SourceLine;

typedef struct {
    int ptx_line;
    SourceLine source, inlined_at;
} Position;

typedef struct {
    Slice opcode;
    Term *guard; // or NULL
    Term *terms;
    int term_count;
    int scope;
    Position position;
} Statement;

typedef enum {
    SYMBOL_REGISTER,
    SYMBOL_VARIABLE,
    SYMBOL_LABEL,
    SYMBOL_BRANCH_TARGETS,
    SYMBOL_FUNCTION
} SymbolKind;

typedef struct {
    SymbolKind kind;
    Slice name;
    int scope;
    int index; // of the (first) register, the labelled statement, or the function
    int count; // of the registers in %name<count>; 0 for a single one
    Type type;
    Space space;
    bool is_extern;
    int alignment;
    size_t bytes;
    Terms values;     // a variable's initialiser, flattened, or the branch targets
    uint64_t address; // in its space; set by whoever lays that space out
} Symbol;

typedef ARRAY(Symbol *) Symbols;

typedef struct {
    Slice name;
    bool is_kernel, is_defined;
    Symbols parameters, results;
    Symbols frame; // the .local and .param variables of the body
    ARRAY(Statement) statements;
    int register_count;
    int max_threads, min_blocks_per_sm, max_registers, required_block[3]; // 0 if not given
} Function;

typedef struct {
    int number;
    Slice path;
} SourceFile;

enum { MODULE_SCOPE = 0 };

typedef struct {
    int architecture;   // 90 for sm_90
    char target_suffix; // 'a' (this architecture only), 'f' (this family) or 0
    ARRAY(Function) functions;
    Symbols globals; // the .global and .const variables
    ARRAY(SourceFile) files;
    Ints parent_of_scope;
    Map symbols;
} Syntax;

// The result points into `text`.
MUST_CHECK Status ptx_parse(const char *text, Arena *arena, Syntax *out_syntax);

// NULL if the scope already has that name.
Symbol *syntax_declare(Syntax *syntax, Arena *arena, Symbol symbol);

// Looks from `scope` outwards; NULL if not found. %r7 of %r<9> gives that symbol and member 7.
Symbol *syntax_find(const Syntax *syntax, int scope, Slice name, int *out_member);
