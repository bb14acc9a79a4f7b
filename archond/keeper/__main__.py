import sys

from archond.keeper.server import main

main(sys.argv[1:])
