from approver.cli.main import main

raise SystemExit(main())
