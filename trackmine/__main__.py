import sys

from trackmine.cli.main import main

sys.exit(main())
