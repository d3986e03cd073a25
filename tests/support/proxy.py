"""nginx as a reverse proxy, set up as docs/serving.md shows."""

import getpass
import grp
import os
import re
from pathlib import Path

from support.servers import Process, free_port, program

PREFIX = "/foveate"

_MANUAL = Path(__file__).parents[2] / "docs" / "serving.md"


class ReverseProxy(Process):
    """It shows the server at `address` under PREFIX, and under /bare with or without a slash, as some proxies do."""

    def __init__(self, folder, address):
        self.port = free_port()
        location = re.search(r"```nginx\n(.*?)```", _MANUAL.read_text(), re.DOTALL)[1]
        temporary = (f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = folder / "nginx.conf"
        config.write_text(f"""
            daemon off;
            master_process off;
            user {getpass.getuser()} {grp.getgrgid(os.getegid()).gr_name};
            pid {folder}/nginx.pid;
            events {{}}
            http {{
                access_log off;
                {" ".join(temporary)}
                server {{
                    listen 127.0.0.1:{self.port};
                    {location.replace("http://127.0.0.1:8000", address)}
                    location ~ ^/bare/?(.*) {{ proxy_pass {address}/$1$is_args$args; }}
                }}
            }}""")
        super().__init__(program("nginx"), "-e", folder / "nginx.log", "-c", config, port=self.port)
