"""Chooses the certificate authorities to trust, as the environment names them."""

import os
import ssl
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context


def custom_bundle() -> str | None:
    """Returns the file or folder that replaces certifi's bundle, if the environment names one."""
    return _requests_bundle() or _openssl_bundle()


def https_adapter() -> HTTPAdapter:
    """Returns the adapter for https. OpenSSL's variables can name several paths, so need ours."""
    return _OpenSSLAdapter() if _openssl_bundle() and not _requests_bundle() else HTTPAdapter()


def _requests_bundle() -> str | None:
    return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")


def _openssl_bundle() -> str | None:
    """Returns a path from OpenSSL's variables. Like OpenSSL, it ignores any that does not exist."""
    folders = os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    return next(filter(os.path.exists, [*folders, os.environ.get("SSL_CERT_FILE", "")]), None)


class _OpenSSLAdapter(HTTPAdapter):
    """Trusts what the standard library does: SSL_CERT_FILE and every folder in SSL_CERT_DIR."""

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, ssl_context=_openssl_context(), **options)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:"):  # The proxy has a certificate too.
            options["proxy_ssl_context"] = _openssl_context()
        return super().proxy_manager_for(proxy, ssl_context=_openssl_context(), **options)


def _openssl_context() -> ssl.SSLContext:
    context = create_urllib3_context()
    context.load_default_certs()
    return context
