# shellcheck shell=bash
# Makes, replaces and removes files in many ways, and prints what came of it.
set +e
exec 2>&1
for mask in 022 077 000 002; do
  (umask $mask; touch "file$mask"; mkdir "dir$mask"; mkfifo "pipe$mask")
done
ln -s missing dangling; echo through >dangling
ln -s dir022 way; echo 1 >way/below; ln -s loop loop
echo to a pipe >/dev/stdout; { echo to a file >/dev/stdout; echo more >>/dev/fd/1; } >log
exec 7>gone; rm gone; echo kept >/proc/self/fd/7; cat /dev/fd/7
(sleep 0.1; cat pipe022) & echo waited >pipe022; wait
timeout -k 5 0.1 bash -c 'trap "exit 3" TERM; echo x >pipe000' 2>/dev/null; echo "nobody read: $?"
cp /bin/true program && ./program && ln program second && mv second third
echo name >/proc/self/comm
python3 - <<'END'
import errno, multiprocessing.connection, os, pty, socket

def tried(name, action):
    try:
        action()
        print(name, "done")
    except OSError as error:
        print(name, errno.errorcode[error.errno])

def unnamed():
    file = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o640)
    os.write(file, b"linked")
    os.link(f"/proc/self/fd/{file}", "named", src_dir_fd=file, follow_symlinks=True)

def deep():
    top = os.open(".", os.O_RDONLY)
    os.mkdir("a", dir_fd=top)
    below = os.open("a", os.O_RDONLY, dir_fd=top)
    os.rename("log", "moved", src_dir_fd=top, dst_dir_fd=below)
    print(os.get_inheritable(os.open("new", os.O_CREAT, dir_fd=below)))

def listening():
    with multiprocessing.connection.Listener() as listener:
        multiprocessing.connection.Client(listener.address).close()
    named = socket.socket(socket.AF_UNIX)
    named.bind("socket")
    assert named.getsockname() == "socket" or os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")
    socket.create_server(("127.0.0.1", 0)).close()

def terminal():
    child, master = pty.fork()
    if not child:
        os.write(os.open("/dev/tty", os.O_WRONLY), b"typed")
        os._exit(0)
    print(os.read(master, 5))

for action in (unnamed, deep, listening, terminal):
    tried(action.__name__, action)
for path in ("", ".", "/", "dir022", "dir022/", "file022/", "none/", "none/x", "file022/x", "loop", "way", "x" * 300):
    tried(f"write {path[:9]}", lambda: open(path, "w").close())
    tried("exclusive", lambda: open(path, "x").close())
    tried("no link", lambda: os.open(path, os.O_WRONLY | os.O_NOFOLLOW))
    tried("truncate", lambda: os.truncate(path, 1))
    tried("unlink", lambda: os.unlink(path))
    tried("mkdir", lambda: os.mkdir(path))
tried("rename over a folder", lambda: os.rename("file022", "dir077"))
tried("rename to itself", lambda: os.rename("third", "program"))
tried("bind again", lambda: socket.socket(socket.AF_UNIX).bind("socket"))
tried("shorten", lambda: os.truncate("missing", 3))
END
find . -mindepth 1 -printf '%p %y %m %n\n' | LC_ALL=C sort
cat missing named a/moved dir022/below
