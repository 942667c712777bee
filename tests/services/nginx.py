"""nginx on loopback, which signs people in by password and passes them on to the page under a path."""

import shutil

from tests.services.process import HOST, Server, free_ports, listens

PATH, HEADER = "/data/wap", "X-Forwarded-User"
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def running_nginx(folder, upstream_port, passwords, secret):
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        raise RuntimeError("These tests need nginx. Run: make proxy")
    (port,) = free_ports(1)
    (folder / "passwords").write_text("".join(f"{name}:{{PLAIN}}{word}\n" for name, word in passwords.items()))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
          access_log off; {" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in _TEMPORARY)}
          server {{
            listen {HOST}:{port};
            location / {{ return 404; }}
            location {PATH}/ {{
              auth_basic wap; auth_basic_user_file {folder}/passwords;
              proxy_pass http://{HOST}:{upstream_port};
              proxy_set_header Host $http_host;
              proxy_set_header X-Forwarded-Proto $scheme;
              proxy_set_header {HEADER} $remote_user;
              proxy_set_header X-Wap-Proxy-Secret {secret};
              proxy_read_timeout 600s;
            }}
          }}
        }}
    """)
    server = Server([program, "-e", "stderr", "-c", folder / "nginx.conf"], folder / "log", lambda: listens(port))
    server.url = f"http://{HOST}:{port}{PATH}"
    return server
