"""Tells an outage of S3 from a refusal. Only codes are quoted, as a store's own words can hold the keys."""

from http import HTTPStatus

from botocore import exceptions as boto

from wap.core.errors import PermanentError, ServiceError, WapError
from wap.core.location import ObjectPath

DENIED = ("AccessDenied", "403")  # the answer to a HEAD has no body, and so only a number
_KEYS_ADVICE = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, the AWS profile, or storage in conf/wap.yml."
_WRONG_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidClientTokenId")
_WRONG_REGION = ("PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "301")
_WRITES = ("PutObject", "CopyObject", "CreateMultipartUpload", "UploadPart", "UploadPartCopy")
# S3 gives these a status below 500, though the next request may well succeed.
_TRANSIENT = ("RequestTimeout", "IncompleteBody", "BadDigest", "Throttling", "KMS.ThrottlingException", "NoSuchUpload")
_TRANSIENT_STATUSES = (404, 408, 409, 412, 429)  # a file that has just gone or changed, or a busy store
_NO_KEYS = (
    boto.NoCredentialsError,
    boto.PartialCredentialsError,
    boto.ProfileNotFound,
    boto.SSOError,
    boto.TokenRetrievalError,
)
_MISCONFIGURED = (
    boto.ConfigParseError,
    boto.InvalidConfigError,
    boto.InvalidRegionError,
    boto.MissingDependencyException,
    boto.ParamValidationError,
    boto.UnknownCredentialError,
)


def code_of(error: boto.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def s3_failure(error: Exception, path: ObjectPath) -> WapError:
    """Returns the error to raise when boto3 has failed on a path."""
    kind = type(error).__name__
    if isinstance(error, boto.ClientError):
        return _from_response(error, path)
    if isinstance(error, _NO_KEYS):
        return PermanentError(f"There are no credentials for s3://{path.bucket} ({kind}). {_KEYS_ADVICE}")
    if isinstance(error, boto.CredentialRetrievalError) and error.kwargs.get("provider") == "custom-process":
        return PermanentError(f"The AWS profile's credential_process gave no keys for {path}. Run it to see why.")
    if isinstance(error, boto.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return PermanentError(f"The store of {path} has a certificate that is not trusted here. Check its endpoint.")
    if isinstance(error, _MISCONFIGURED):
        return PermanentError(f"{path} cannot be reached: {kind}. Check its name, the region and the AWS profile.")
    return ServiceError(f"The store of {path} failed: {kind}. Check the store and its endpoint, and repeat the call.")


def _from_response(error: boto.ClientError, path: ObjectPath) -> WapError:
    code, status = code_of(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    answer = f"S3 answered {code} to {error.operation_name} on {path}."
    if code == "NoSuchBucket":
        return PermanentError(f"There is no bucket {path.bucket}. Create it, or check the location.")
    is_down = status >= HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.NOT_IMPLEMENTED
    if is_down or status in _TRANSIENT_STATUSES or code in _TRANSIENT:
        return ServiceError(f"{answer} Check the store, and repeat the call.")
    return PermanentError(f"{answer} {_remedy(code, error.operation_name)}")


def _remedy(code: str, operation: str) -> str:
    if code in _WRONG_KEYS:
        return _KEYS_ADVICE
    if code in _WRONG_REGION:
        return "Set the bucket's region under storage in conf/wap.yml."
    if code in DENIED and operation in _WRITES:
        return "Allow it. If the bucket's policy demands a KMS key, set kms_key_id under storage in conf/wap.yml."
    if code in DENIED:
        return "Allow it in the policies of the role and the bucket."
    if code == "RequestTimeTooSkewed":
        return "Set this machine's clock."
    return "Check the bucket's settings, and storage in conf/wap.yml."
