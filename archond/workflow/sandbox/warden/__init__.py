"""The warden: a small process outside the sandbox, which starts it and ends with it.

The sandbox has a network of its own, with nothing but a loopback. Before the program starts, the
warden opens listening sockets in there, the *doors*, and serves them from outside. One is an HTTP
proxy, which connects only to what the `Network` allows. Each of the others stands for an allowed
port of the machine's own loopback.

It also keeps `watch` on the turn's guards, since the daemon may be away when one lapses.

Its start is part of every turn, so that needs the standard library alone, and most of it is
imported while the program is starting. The watch imports the rest later.
"""
