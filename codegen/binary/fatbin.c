// nvFatbin came with CUDA 12.4, and Weft takes any NVRTC from 12.0, so the headers are written
// here. They are those of `fatbinary --compress=false`, and a test compares them on every
// architecture.
#include "codegen/binary/fatbin.h"

#include "support/core/text.h"
#include "support/numbers.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t entry_bytes;
} FileHeader;

typedef struct {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t payload_bytes;
    uint32_t compressed_bytes, attachment_offset;
    uint16_t minor, major;
    uint32_t architecture;
    uint32_t name_offset, name_bytes;
    uint64_t flags, unused[2];
} EntryHeader;

enum {
    KIND_PTX = 1,
    KIND_ELF = 2,
    FLAGS_64_BIT_LINUX = 0x11,
    FLAG_SPECIFIC = 1 << 20, // to its architecture, as sm_90a is
    FLAG_COMPATIBILITY_ATTACHED = 1 << 24,
    FIRST_WITH_COMPATIBILITY = 100,
};

static void pad(Text *out) {
    text_append(out, (const char[8]){0}, (size_t)round_up((int64_t)out->length, 8) - out->length);
}

static Bytes elf_section(Bytes elf, const char *name) {
    Elf64_Ehdr header;
    memcpy(&header, elf.data, sizeof header);
    Elf64_Shdr names, section;
    memcpy(&names, elf.data + header.e_shoff + header.e_shstrndx * sizeof names, sizeof names);
    for (size_t i = 0; i < header.e_shnum; i++) {
        memcpy(&section, elf.data + header.e_shoff + i * sizeof section, sizeof section);
        if (!strcmp((const char *)elf.data + names.sh_offset + section.sh_name, name))
            return (Bytes){elf.data + section.sh_offset, section.sh_size};
    }
    return (Bytes){0};
}

// `attachment` may be NULL. It is written as its offset and size, an empty name, and its bytes.
static void add_entry(Text *out, EntryHeader header, const Bytes *attachment, Bytes payload) {
    Text extra = text_new(out->arena);
    if (attachment) {
        uint32_t where[2] = {sizeof header + sizeof where, (uint32_t)attachment->size};
        text_append(&extra, where, sizeof where);
        text_append(&extra, "", 1);
        text_append(&extra, attachment->data, attachment->size);
        pad(&extra);
        header.attachment_offset = sizeof header;
    }
    header.version = 0x101;
    header.flags |= FLAGS_64_BIT_LINUX;
    header.header_bytes = (uint32_t)(sizeof header + extra.length);
    header.payload_bytes = (uint64_t)round_up((int64_t)payload.size, 8);
    text_append(out, &header, sizeof header);
    text_append(out, extra.data, extra.length);
    text_append(out, payload.data, payload.size);
    pad(out);
}

static void add_cubin(Text *out, Bytes cubin, int architecture, uint64_t flags) {
    Bytes compatibility = elf_section(cubin, ".nv.compat");
    bool attaches = architecture >= FIRST_WITH_COMPATIBILITY && compatibility.size;
    EntryHeader header = {KIND_ELF, .major = 1, .minor = cubin.data[EI_ABIVERSION],
                          .architecture = (uint32_t)architecture,
                          .flags = flags | (attaches ? FLAG_COMPATIBILITY_ATTACHED : 0)};
    add_entry(out, header, attaches ? &compatibility : NULL, cubin);
}

static void add_ptx(Text *out, const char *ptx, int architecture, uint64_t flags) {
    char *dot;
    EntryHeader header = {KIND_PTX, .architecture = (uint32_t)architecture, .flags = flags};
    header.major = (uint16_t)strtol(strstr(ptx, ".version") + strlen(".version"), &dot, 10);
    header.minor = (uint16_t)strtol(dot + 1, NULL, 10);
    add_entry(out, header, &(Bytes){0}, (Bytes){(const uint8_t *)ptx, strlen(ptx) + 1});
}

Bytes fatbin_pack(Bytes cubin, const char *ptx, const char *portable_ptx, int architecture,
                  Arena *arena) {
    Text out = text_new(arena);
    FileHeader header = {0xba55ed50, 1, sizeof header, 0};
    text_append(&out, &header, sizeof header);
    uint64_t flags = portable_ptx ? FLAG_SPECIFIC : 0;
    add_cubin(&out, cubin, architecture, flags);
    add_ptx(&out, ptx, architecture, flags);
    if (portable_ptx)
        add_ptx(&out, portable_ptx, architecture, 0);
    header.entry_bytes = out.length - sizeof header;
    memcpy(out.data, &header, sizeof header);
    return (Bytes){(const uint8_t *)out.data, out.length};
}
