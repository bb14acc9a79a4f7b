/* The `archon` binary: a packed folder, and just enough code to unpack it once and run it.
 *
 * It unpacks into the user's data folder and not into a cache, because a running daemon goes on
 * importing from there, and a cache may be emptied at any time.
 *
 * build.py defines BUILD, the payload's digest, and PAYLOAD, the path of one zlib stream. That holds
 * entries, each a kind (d: folder, f: file, x: program, l: link), a path and a NUL, a size in four
 * big-endian bytes, and the content. The kind '.' ends them.
 */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#define READ_ONLY_DATA ".const_data"
#define syncfs(folder) (sync(), 0)
#else
#include <sys/auxv.h>
#define READ_ONLY_DATA ".section .rodata"
#endif

__asm__(READ_ONLY_DATA "\npayload:\n.incbin \"" PAYLOAD "\"\npayload_end:\n.text");
extern const unsigned char payload[] __asm__("payload"), payload_end[] __asm__("payload_end");

/* Made last, so that a build without it is one whose unpacking was cut short. */
#define COMPLETE "complete"

static void fail(const char *what, const char *path, const char *hint) {
    fprintf(stderr, "Error: Can't %s %s: %s\nHint: %s\n", what, path, strerror(errno), hint);
    exit(1);
}

static void must(int succeeded, const char *path) {
    if (!succeeded)
        fail("unpack archon into", path, "set XDG_DATA_HOME to a folder of yours with 150 MB free");
}

static void join(char path[PATH_MAX], const char *folder, const char *name) {
    errno = ENAMETOOLONG;
    must(snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX, folder);
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    must(mkdir(path, 0700) == 0 || errno == EEXIST, path);
}

/* sudo may pass on another user's HOME, whose files root must neither run nor take over. */
static const char *own_home(void) {
    struct stat about;
    const char *home = getenv("HOME");
    if (home && *home == '/' && stat(home, &about) == 0 && about.st_uid == geteuid())
        return home;
    struct passwd *account = getpwuid(geteuid());
    errno = ENOENT;
    must(account != NULL, "a home folder");
    return account->pw_dir;
}

/* Open the folder of all builds, which nobody else may be able to write. */
static int open_builds(char builds[PATH_MAX]) {
    const char *data = getenv("XDG_DATA_HOME");
    if (data && *data == '/')
        join(builds, data, "archond/builds");
    else
        join(builds, own_home(), ".local/share/archond/builds");
    if (access(builds, F_OK) != 0)
        make_folders(builds);

    struct stat about;
    int folder = open(builds, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    must(folder >= 0 && fstat(folder, &about) == 0, builds);
    errno = EPERM;
    if (about.st_uid != geteuid() || about.st_mode & 022)
        fail("trust", builds, "others can write there: remove it, or set XDG_DATA_HOME");
    return folder;
}

static void damaged(void) {
    errno = EIO;
    fail("read", "what this binary holds", "it is damaged: copy or build it again");
}

static void take(z_stream *stream, void *into, unsigned size) {
    stream->next_out = into;
    stream->avail_out = size;
    if (size && (inflate(stream, Z_NO_FLUSH) < 0 || stream->avail_out))
        damaged();
}

static void take_name(z_stream *stream, char name[PATH_MAX]) {
    for (int length = 0; length < PATH_MAX; length++) {
        take(stream, &name[length], 1);
        if (!name[length])
            return;
    }
    damaged();
}

static void take_file(z_stream *stream, const char *path, mode_t mode, unsigned size) {
    static char chunk[1 << 18];
    FILE *file = fdopen(open(path, O_WRONLY | O_CREAT | O_EXCL, mode), "w");
    must(file != NULL, path);
    while (size) {
        unsigned length = size < sizeof chunk ? size : sizeof chunk;
        take(stream, chunk, length);
        must(fwrite(chunk, 1, length, file) == length, path);
        size -= length;
    }
    must(fclose(file) == 0, path);
}

static void take_entry(z_stream *stream, char kind, const char *build) {
    char name[PATH_MAX], path[PATH_MAX];
    unsigned char size[4];
    take_name(stream, name);
    take(stream, size, sizeof size);
    join(path, build, name);
    unlink(path); /* What an earlier attempt left. */
    if (kind == 'd') {
        make_folders(path);
    } else if (kind == 'l') {
        take_name(stream, name);
        must(symlink(name, path) == 0, path);
    } else {
        unsigned length = (unsigned)size[0] << 24 | size[1] << 16 | size[2] << 8 | size[3];
        take_file(stream, path, kind == 'x' ? 0700 : 0600, length);
    }
}

static void unpack(char *build) {
    z_stream stream = {.next_in = (Bytef *)payload, .avail_in = payload_end - payload};
    must(inflateInit(&stream) == Z_OK, build);
    make_folders(build);
    char kind;
    while (take(&stream, &kind, 1), kind != '.')
        take_entry(&stream, kind, build);
    if (inflate(&stream, Z_FINISH) != Z_STREAM_END) /* This checks the checksum. */
        damaged();
}

/* The path that we were started by. Links stay in it, since an upgrade may only repoint one. */
static void find_self(char self[PATH_MAX]) {
    char called[PATH_MAX], folder[PATH_MAX];
#ifdef __APPLE__
    _NSGetExecutablePath(called, &(uint32_t){PATH_MAX});
#else
    snprintf(called, PATH_MAX, "%s", (const char *)getauxval(AT_EXECFN));
#endif
    if (called[0] == '/')
        strcpy(self, called);
    else if (strstr(called, "../") == NULL && getcwd(folder, PATH_MAX))
        join(self, folder, strncmp(called, "./", 2) == 0 ? called + 2 : called);
    else if (!realpath(called, self)) /* A service must not depend on the folder that we are in. */
        fail("follow", called, "archon needs it to find its own file");
}

int main(int argc, char **argv) {
    (void)argc;
    char builds[PATH_MAX], build[PATH_MAX], complete[PATH_MAX], program[PATH_MAX], self[PATH_MAX];
    int folder = open_builds(builds);
    join(build, builds, BUILD);
    join(complete, build, COMPLETE);
    join(program, build, "archon");

    if (access(complete, F_OK) != 0) {
        must(flock(folder, LOCK_EX) == 0, builds); /* Held until the exec, or our death. */
        if (access(complete, F_OK) != 0) {
            unpack(build);
            must(syncfs(folder) == 0, build);
            must(close(creat(complete, 0600)) == 0, complete);
            setenv("_ARCHON_JUST_UNPACKED", "1", 1);
        }
    }

    find_self(self);
    setenv("_ARCHON_BINARY", self, 1);
    execv(program, argv);
    fail("run", program, "remove its folder; on a noexec mount, set XDG_DATA_HOME to another");
}
