"""Starts Python scripts quickly, by forking a process that has imported PyTorch already.

The command that python() yields behaves as the interpreter does: the script gets the command's
environment, folder and streams, gives it its status, and dies with it. CUDA starts only after the
fork, so `weir record` and `weir shake` work on the command. What weir preloads must be there from
the start, so there is a process to fork for each way in which it starts a program.
"""

import gc
import json
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

REQUEST_BYTES = 1 << 20
RECORDER = "libweir-record.so"


def new_socket():
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def address_for(folder, variables):
    preloaded = RECORDER in variables.get("LD_PRELOAD", "")
    return os.path.join(folder, f"{preloaded}-{'WEIR_WATCH_HOST' in variables}")


@contextmanager
def python(modules=("torch", "torch._dynamo")):
    # The command imports this file too, and would take twice as long with these.
    import subprocess
    import tempfile

    from harness import BUILD

    preload = {"LD_PRELOAD": str(BUILD / RECORDER), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    kinds = {}, preload | {"WEIR_GUARD_DRIVER": "1"}, preload | {"WEIR_WATCH_HOST": "1"}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        for variables in kinds:
            with new_socket() as listener:
                listener.bind(address_for(folder, variables))
                listener.listen()
                server = subprocess.Popen(
                    [sys.executable, __file__, "serve", *modules],
                    env=os.environ | variables,
                    stdin=listener,
                    stdout=subprocess.DEVNULL,
                )
            servers.enter_context(server)
            servers.callback(server.kill)
        yield [sys.executable, "-S", __file__, "ask", folder]


def ask(folder, *argv):
    with new_socket() as server:
        server.connect(address_for(folder, os.environ))
        request = json.dumps([argv, os.getcwd(), dict(os.environ)]).encode()
        socket.send_fds(server, [request], [0, 1, 2])
        return server.recv(1)[0]


def supervise(pid, client):
    def kill_on_hangup():
        with suppress(OSError):
            client.recv(1)
        os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_on_hangup, daemon=True).start()
    # Unreaped, the number stays the script's.
    ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    with suppress(OSError):
        client.send(bytes([ended.si_status + (ended.si_code != os.CLD_EXITED) * 128]))
    os._exit(0)


def become(client):
    request, streams, _, _ = socket.recv_fds(client, REQUEST_BYTES, 3)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        supervise(pid, client)
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv, folder, variables = json.loads(request)
    sys.path[0] = os.path.dirname(os.path.abspath(os.path.join(folder, sys.argv[0])))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    # PyTorch looks at this only while it is imported.
    if "TORCH_CUDA_SANITIZER" in variables:
        from torch.cuda._sanitizer import enable_cuda_sanitizer

        enable_cuda_sanitizer()
    runpy.run_path(sys.argv[0], run_name="__main__")


def serve(*modules):
    # So that no import starts CUDA to ask whether there is a GPU.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    for module in modules:
        __import__(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    while True:
        client, _ = listener.accept()
        if not os.fork():
            listener.close()
            return become(client)
        client.close()


if __name__ == "__main__":
    sys.exit({"serve": serve, "ask": ask}[sys.argv[1]](*sys.argv[2:]))
