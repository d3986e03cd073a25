"""TLS for MQTT and the webhook."""

import ssl

from foveate.errors import OptionError
from foveate.watch.output_config import Remote


def tls_context(config: Remote) -> ssl.SSLContext | None:
    """A context that checks the server's certificate and name, or None for a URL without TLS."""
    is_secure = config.url.scheme.endswith("s")
    files = [path for path in (config.ca_file, config.cert_file, config.key_file) if path]
    if files and not is_secure:
        raise OptionError("Certificates are for a URL that starts with mqtts:// or https://.")
    if config.key_file and not config.cert_file:
        raise OptionError("key_file needs its cert_file.")
    if not is_secure:
        return None
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file, password="")  # or OpenSSL would ask for one
    except OSError as error:
        raise OptionError(
            f"Can't load {', '.join(map(str, files))} as PEM with no password: {error.strerror}."
        ) from error
    return context
