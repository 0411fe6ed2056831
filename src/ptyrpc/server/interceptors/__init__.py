"""Everything that stands between a call and its servicer, outermost first."""

from ptyrpc.server.core import Core
from ptyrpc.server.interceptors.base import Interceptor
from ptyrpc.server.interceptors.errors import ErrorsInterceptor
from ptyrpc.server.interceptors.identity import IdentityInterceptor
from ptyrpc.server.interceptors.permission import PermissionInterceptor
from ptyrpc.server.interceptors.quota import QuotaInterceptor
from ptyrpc.server.interceptors.retries import RetriesInterceptor
from ptyrpc.server.interceptors.validation import ValidationInterceptor


def chain(errors: ErrorsInterceptor, core: Core) -> list[Interceptor]:
    return [
        errors,
        IdentityInterceptor(core),
        RetriesInterceptor(core),
        ValidationInterceptor(core),
        QuotaInterceptor(core),
        PermissionInterceptor(core),
    ]
