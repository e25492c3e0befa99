from ctf_plugin.cli import main

raise SystemExit(main())
