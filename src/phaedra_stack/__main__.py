from phaedra_stack.cli import main

raise SystemExit(main())
