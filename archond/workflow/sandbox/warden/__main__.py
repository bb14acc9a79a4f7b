import sys

from archond.workflow.sandbox.warden.process import main

main(sys.argv[1:])
