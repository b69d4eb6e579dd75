from bayeslpm.cli import main

raise SystemExit(main())
