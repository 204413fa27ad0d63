"""From files to rows: `find` lists the copies in a path, and `read` decodes one of them."""
