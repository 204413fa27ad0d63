import sys

from cifarkit._cli.main import main

sys.exit(main())
