/* Points each loaded library's imports of the C library's functions at the hooks.
 *
 * An import is a slot that the dynamic loader filled, and a relocation says where. Slots stay
 * hooked for the life of the process, so this module must never be unloaded, and Python never does.
 */
#include "watch.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#if defined(__x86_64__) && defined(__LP64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, DATA = R_X86_64_64 };
#elif defined(__aarch64__) && defined(__LP64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, DATA = R_AARCH64_ABS64 };
#else
enum { CALL_SLOT, ADDRESS_SLOT, DATA };
#endif

typedef struct {
    const struct dl_phdr_info *info;
    uintptr_t tags[DT_NUM];
    uintptr_t read_only_start, read_only_end;
    int hooked; /* slots, or -1 after a failure */
} Library;

typedef struct {
    unsigned long long loads, unloads;
    struct dl_phdr_info *items; /* each with a name of its own */
    size_t count;
    bool has_failed;
} Libraries;

static unsigned long long seen_loads, seen_unloads;
static PyObject *hooked; /* set of (address, name) */

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)sysconf(_SC_PAGESIZE);
}

static const Hook *hook_named(const char *name)
{
    for (const Hook *hook = hooks; hook->name; hook++)
        if (hook->name[0] == name[0] && strcmp(hook->name, name) == 0)
            return hook;
    return NULL;
}

static bool lies_in(const struct dl_phdr_info *info, uintptr_t address, unsigned flags)
{
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD && (part->p_flags & flags) == flags &&
            address - (info->dlpi_addr + part->p_vaddr) < part->p_memsz)
            return true;
    return false;
}

static bool set_slot(const Library *library, uintptr_t slot, const Hook *hook)
{
    void *page = (void *)page_of(slot);
    bool is_read_only = slot >= library->read_only_start && slot < library->read_only_end;
    if (!lies_in(library->info, slot, PF_W) ||
        (is_read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0))
        return false;
    atomic_store((_Atomic uintptr_t *)slot, (uintptr_t)hook->function);
    if (is_read_only)
        mprotect(page, 1, PROT_READ);
    return true;
}

/* glibc has made these addresses absolute, and musl has not. */
static const void *table_of(const Library *library, int tag)
{
    uintptr_t address = library->tags[tag], base = library->info->dlpi_addr;
    return (const void *)(address < base ? address + base : address);
}

static void hook_relocations(Library *library, int table_tag, int size_tag)
{
    const ElfW(Sym) *symbols = table_of(library, DT_SYMTAB);
    const char *names = table_of(library, DT_STRTAB);
    const ElfW(Rela) *entry = table_of(library, table_tag);
    for (size_t left = library->tags[size_tag] / sizeof *entry; left > 0; left--, entry++) {
        uint32_t type = (uint32_t)entry->r_info;
        if (type != CALL_SLOT && type != ADDRESS_SLOT && type != DATA)
            continue;
        const ElfW(Sym) *symbol = &symbols[(uint64_t)entry->r_info >> 32];
        const Hook *hook =
            symbol->st_shndx == SHN_UNDEF ? hook_named(names + symbol->st_name) : NULL;
        uintptr_t slot = library->info->dlpi_addr + entry->r_offset;
        /* A table of functions, as SQLite has, may have been given others since. */
        if (!hook || !*(void **)slot || *(uintptr_t *)slot == (uintptr_t)hook->function ||
            (type == DATA && *(void **)slot != dlsym(RTLD_DEFAULT, hook->name)))
            continue;
        library->hooked =
            library->hooked >= 0 && set_slot(library, slot, hook) ? library->hooked + 1 : -1;
    }
}

static void read_tags(Library *library, const ElfW(Dyn) * tag)
{
    for (; tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag > 0 && tag->d_tag < DT_NUM)
            library->tags[tag->d_tag] = tag->d_un.d_val;
}

static int hook_library(const struct dl_phdr_info *info)
{
    Library library = {.info = info};
    if (lies_in(info, (uintptr_t)&seen_loads, 0))
        return 0;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC)
            read_tags(&library, (const ElfW(Dyn) *)start);
        if (part->p_type == PT_GNU_RELRO) {
            library.read_only_start = page_of(start);
            library.read_only_end = page_of(start + part->p_memsz);
        }
    }
    hook_relocations(&library, DT_JMPREL, DT_PLTRELSZ);
    hook_relocations(&library, DT_RELA, DT_RELASZ);
    return library.hooked;
}

/* Opening it waits until it is fully loaded, and keeps it so. Appends its name if it has hooks. */
static int hook_if_new(const struct dl_phdr_info *info, PyObject *names)
{
    PyObject *mark = Py_BuildValue("Ky", (unsigned long long)info->dlpi_addr, info->dlpi_name);
    int status = mark ? PySet_Contains(hooked, mark) : -1;
    void *handle = status == 0
                       ? dlopen(*info->dlpi_name ? info->dlpi_name : NULL, RTLD_LAZY | RTLD_NOLOAD)
                       : NULL;
    struct link_map *map;
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr == info->dlpi_addr) {
        int slots = hook_library(info);
        if (slots < 0)
            PyErr_Format(PyExc_OSError, "cannot watch %s", info->dlpi_name);
        if (slots < 0 || PySet_Add(hooked, mark) < 0 ||
            (slots > 0 && PyList_Append(names, PyTuple_GET_ITEM(mark, 1)) < 0))
            status = -1;
    }
    if (handle)
        dlclose(handle);
    Py_XDECREF(mark);
    return status < 0 ? -1 : 0;
}

static int list_library(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *context)
{
    Libraries *libraries = context;
    libraries->loads = info->dlpi_adds;
    libraries->unloads = info->dlpi_subs;
    if (libraries->loads == seen_loads)
        return 1;
    struct dl_phdr_info *items =
        reallocarray(libraries->items, libraries->count + 1, sizeof *items);
    if (items) {
        libraries->items = items;
        items[libraries->count] = *info;
        items[libraries->count].dlpi_name = strdup(info->dlpi_name);
    }
    libraries->has_failed = !items || !items[libraries->count++].dlpi_name;
    return libraries->has_failed;
}

static PyObject *hook_new_libraries(PyObject *skipped)
{
    if (!CALL_SLOT)
        return PyErr_Format(PyExc_OSError, "files cannot be watched on this architecture");
    Libraries libraries = {0};
    dl_iterate_phdr(list_library, &libraries);
    if (!hooked || (libraries.count && libraries.unloads != seen_unloads))
        Py_XSETREF(hooked, PySet_New(NULL));
    PyObject *names = !hooked ? NULL : libraries.has_failed ? PyErr_NoMemory() : PyList_New(0);
    for (size_t index = 0; index < libraries.count; index++) {
        const struct dl_phdr_info *info = &libraries.items[index];
        bool is_skipped =
            names && PyBytes_Check(skipped) && strstr(info->dlpi_name, PyBytes_AS_STRING(skipped));
        if (names && !is_skipped && hook_if_new(info, names) < 0)
            Py_CLEAR(names);
        free((char *)info->dlpi_name);
    }
    free(libraries.items);
    if (names && libraries.count) {
        seen_loads = libraries.loads;
        seen_unloads = libraries.unloads;
    }
    return names;
}

PyObject *interpose_function(PyObject *module, PyObject *skipped)
{
    PyObject *names;
    (void)module;
    Py_BEGIN_CRITICAL_SECTION(module);
    names = hook_new_libraries(skipped);
    Py_END_CRITICAL_SECTION();
    return names;
}
