// The state of program_build(), shared by its steps: layout, decoding, flow and register slots.
#pragma once

#include "emulator/program/opcodes.h"
#include "emulator/program/program.h"

// Nothing recurses, so a function's registers and frame have a fixed place, above its callees'.
typedef struct {
    enum { NOT_REACHED, BEING_VISITED, REACHED } state;
    Ints callees;
    int entry, return_slot;
    size_t frame_end_bytes;
    int slot_ends[BANK_KINDS];
} Placement;

typedef struct {
    const Syntax *syntax;
    Program *program;
    Arena *arena, *scratch;
    Placement *placements; // one for each function of the module
    Map opcodes;
    Map constant_slots[BANK_KINDS];
    ARRAY(uint64_t) constants[BANK_KINDS];

    // The function being decoded.
    const Function *function;
    int register_count; // with temporaries
    Operand carry;
    int half_slots; // mma instructions so far that take half a slot of the tensor unit

    // The statement being decoded.
    const Statement *statement;
    const Opcode *opcode;
    const char *problem;
} Builder;

// decode.c: appends the function's instructions, whose registers are still numbers.
void decode_function(Builder *builder, const Function *function);
void emit(Builder *builder, Instruction instruction);
PRINTF_LIKE(2) void reject(Builder *builder, const char *format, ...);
bool has_terms(Builder *builder, int least, int most);
void decode_signature(Builder *builder, Instruction *instruction, const char *signature);

// hopper.c
void decode_bulk_copy(Builder *builder, Instruction *instruction);
void emit_wgmma(Builder *builder, Instruction instruction);

// operands.c
Operand constant_operand(Builder *builder, Bank kind, uint64_t value);
Operand temporary_operand(Builder *builder, Bank kind);
Operand term_operand(Builder *builder, const Term *term, Type type, Instruction *user);
Symbol *term_symbol(const Builder *builder, const Term *term); // NULL if it names nothing
void add_operand(Builder *builder, Instruction *instruction, Operand operand, bool is_result);
void add_term(Builder *builder, Instruction *instruction, const Term *term, Type type,
              bool is_result);
void add_vector(Builder *builder, Instruction *instruction, const Term *term, Type type, int count,
                bool is_result);
void add_address(Builder *builder, Instruction *instruction, const Term *term, int position);
// With its displacement added in, for an instruction that has more addresses than displacements.
void add_whole_address(Builder *builder, Instruction *instruction, const Term *term);

// flow.c: the basic blocks of the function whose code starts at `first`; ranks its instructions.
typedef struct {
    int first, end; // instructions
    Ints successors, predecessors;
} BasicBlock;

typedef struct {
    ARRAY(BasicBlock) blocks;
    Ints order; // by rank; unreachable blocks are last
} Flow;

Flow analyse_flow(Program *program, int first, Arena *scratch);

// registers.c: gives each register a slot from `slot_ends` up, and raises `slot_ends` past them.
void assign_slots(Program *program, const Flow *flow, int register_count, int slot_ends[BANK_KINDS],
                  Arena *scratch);
