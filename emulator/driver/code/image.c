#include "emulator/driver/code/image.h"

#include <elf.h>

// A fatbin is a header, then entries that are each a header and a payload.
#define FATBIN_MAGIC "\x50\xed\x55\xba"

typedef struct {
    char magic[4];
    uint16_t version, header_bytes;
    uint64_t entries_bytes;
} FatbinHeader;

typedef struct {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t payload_bytes;
    uint32_t compressed_bytes, options_offset, code_version, architecture, name_offset, name_bytes;
    uint64_t flags;
} FatbinEntry;

enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2, ENTRY_IS_COMPRESSED = 0x2000 | 0x8000 };
enum { ENTRY_IS_SPECIFIC = 0x100000 }; // to its architecture, as sm_90a is

// Records of the .nv.info section.
enum { INFO_HAS_LENGTH = 4, INFO_REGISTER_COUNT = 0x2f };

static bool read_at(Bytes bytes, uint64_t offset, void *out_value, size_t size) {
    if (offset > bytes.size || size > bytes.size - offset)
        return false;
    memcpy(out_value, bytes.data + offset, size);
    return true;
}

static CUresult open_fatbin(const uint8_t *data, int architecture, Arena *arena, Image *out_image) {
    FatbinHeader header;
    memcpy(&header, data, sizeof header);
    Bytes entries = {data + header.header_bytes, header.entries_bytes}, ptx = {0};
    int ptx_architecture = 0, seen_architecture = 0;
    for (size_t offset = 0; offset < entries.size;) {
        FatbinEntry entry;
        if (!read_at(entries, offset, &entry, sizeof entry) || entry.header_bytes < sizeof entry ||
            entry.header_bytes > entries.size - offset ||
            entry.payload_bytes > entries.size - offset - entry.header_bytes)
            return refuse(CUDA_ERROR_INVALID_IMAGE, "the fatbin is damaged");
        Bytes payload = {entries.data + offset + entry.header_bytes, entry.payload_bytes};
        offset += entry.header_bytes + entry.payload_bytes;
        int target = seen_architecture = (int)entry.architecture;
        bool is_specific = entry.flags & ENTRY_IS_SPECIFIC;
        if (target > architecture || entry.flags & ENTRY_IS_COMPRESSED ||
            (is_specific && target != architecture))
            continue;
        if (entry.kind == ENTRY_PTX && target + is_specific >= ptx_architecture) {
            ptx = payload;
            ptx_architecture = target + is_specific;
        } else if (entry.kind == ENTRY_CUBIN && target / 10 == architecture / 10 &&
                   target >= out_image->cubin_architecture) {
            out_image->cubin = payload;
            out_image->cubin_architecture = target;
        }
    }
    if (!ptx.data && seen_architecture > architecture)
        return refuse(
            CUDA_ERROR_NO_BINARY_FOR_GPU,
            "the module is for sm_%d and the device is sm_%d; set WEFT_VIRTUAL_GPU to a newer one",
            seen_architecture, architecture);
    if (!ptx.data)
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU,
                      "the virtual GPU runs PTX, and the fatbin has none that is uncompressed; "
                      "build it with --compress=false");
    out_image->ptx = memcpy(NEW(arena, char, ptx.size + 1), ptx.data, ptx.size);
    return CUDA_SUCCESS;
}

CUresult image_open(const void *data, int architecture, Arena *arena, Image *out_image) {
    *out_image = (Image){.ptx = data};
    if (strncmp(data, ELFMAG, SELFMAG) == 0)
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU,
                      "the virtual GPU runs PTX, and this is a cubin");
    if (strncmp(data, FATBIN_MAGIC, 4) == 0)
        return open_fatbin(data, architecture, arena, out_image);
    return strstr(data, ".version")
               ? CUDA_SUCCESS
               : refuse(CUDA_ERROR_INVALID_IMAGE, "the module is neither PTX nor a fatbin");
}

// Empty if there is no such section.
static Bytes section_at(Bytes elf, const Elf64_Ehdr *header, size_t index,
                        Elf64_Shdr *out_section) {
    if (!read_at(elf, header->e_shoff + index * sizeof *out_section, out_section,
                 sizeof *out_section) ||
        out_section->sh_offset > elf.size ||
        out_section->sh_size > elf.size - out_section->sh_offset)
        return (Bytes){0};
    return (Bytes){elf.data + out_section->sh_offset, out_section->sh_size};
}

static bool string_is(Bytes table, size_t offset, const char *text) {
    return offset < table.size && strlen(text) < table.size - offset &&
           memcmp(table.data + offset, text, strlen(text) + 1) == 0;
}

static Bytes section_named(Bytes elf, const char *name) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!read_at(elf, 0, &header, sizeof header))
        return (Bytes){0};
    Bytes names = section_at(elf, &header, header.e_shstrndx, &section);
    for (size_t i = 0; i < header.e_shnum; i++) {
        Bytes contents = section_at(elf, &header, i, &section);
        if (contents.size && string_is(names, section.sh_name, name))
            return contents;
    }
    return (Bytes){0};
}

int64_t image_code_bytes(const Image *image, const char *kernel) {
    Arena arena = {0};
    Bytes code = section_named(image->cubin, arena_printf(&arena, ".text.%s", kernel));
    arena_free(&arena);
    return (int64_t)code.size;
}

int image_register_count(const Image *image, const char *kernel) {
    Bytes info = section_named(image->cubin, ".nv.info");
    Bytes symbols = section_named(image->cubin, ".symtab"),
          names = section_named(image->cubin, ".strtab");
    struct {
        uint8_t format, attribute;
        uint16_t length;
        uint32_t symbol, value;
    } record;
    for (size_t offset = 0; read_at(info, offset, &record, sizeof record);) {
        Elf64_Sym symbol;
        if (record.attribute == INFO_REGISTER_COUNT && record.value <= UINT8_MAX &&
            read_at(symbols, record.symbol * sizeof symbol, &symbol, sizeof symbol) &&
            string_is(names, symbol.st_name, kernel))
            return (int)record.value;
        offset += 4 + (record.format == INFO_HAS_LENGTH ? record.length : 0);
    }
    return 0;
}
