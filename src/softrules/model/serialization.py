"""The model file: versioned JSON, checked both when it is written and when it is read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from softrules._utils.errors import InputError
from softrules._utils.output import FilePath, write_text
from softrules.model.fitted_model import Model
from softrules.model.migration import flip_score_sign, migrate_format_1, migrate_format_2
from softrules.model.naming import annotate_variables
from softrules.model.parameters import from_json, to_builtin, to_json
from softrules.model.redaction import UnusedColumns, compact_model, expand_model
from softrules.model.validation import validate_model
from softrules.schema.limits import MAX_MODEL_BYTES

FORMAT_NAME = "softrules"
FORMAT_VERSION = 3


class _FileHeader(msgspec.Struct):
    """The fields that every version of the format has."""

    format: str = ""
    format_version: int = 0


class _ModelFile(_FileHeader, kw_only=True, forbid_unknown_fields=True):
    model: Model
    unused: tuple[UnusedColumns, ...] = ()


def write_model(model: Model, path: FilePath) -> None:
    """Write `model` to `path` atomically, unless the file could not be read back."""
    content = msgspec.json.format(encode_model(model), indent=1) + b"\n"
    _check_size(content, path)
    write_text(path, content.decode())


def encode_model(model: Model) -> bytes:
    """Return the redacted `model` as JSON, or raise an InputError if that would not load."""
    # A model from a format 1 file keeps every field, since that format was not redacted.
    model, unused = (model, ()) if model.audit.migrated_from else compact_model(model)
    model = _convert_parameters(flip_score_sign(model), to_json)
    file = _ModelFile(FORMAT_NAME, FORMAT_VERSION, model=model, unused=unused)
    with wrap_encode_errors():
        content = msgspec.json.encode(file, enc_hook=to_builtin)
        _decode_file(content, FORMAT_VERSION)
    _check_size(content, "the model")
    return content


def read_model(path: FilePath) -> Model:
    """Read, migrate and validate the model at `path`, or raise an InputError."""
    with Path(path).open("rb") as stream:
        content = stream.read(MAX_MODEL_BYTES + 1).removeprefix(b"\xef\xbb\xbf")
    _check_size(content, path)
    with wrap_decode_errors(path):
        header = _FileHeader()
        if content.lstrip().startswith(b"{"):
            header = msgspec.json.decode(content, type=_FileHeader)
    if header.format != FORMAT_NAME or header.format_version < 1:
        raise InputError(f"{path} is {'not a softrules model file' if content else 'empty'}")
    if header.format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format {header.format_version}, and this release reads "
            f"formats up to {FORMAT_VERSION}: upgrade softrules"
        )
    with wrap_decode_errors(path):
        model, unused = _decode_file(content, header.format_version)
    return expand_model(flip_score_sign(model), unused)


def _decode_file(content: bytes, format_version: int) -> tuple[Model, tuple[UnusedColumns, ...]]:
    file = msgspec.json.decode(content, type=_ModelFile)
    model = _convert_parameters(file.model, from_json)
    for migrate in (migrate_format_1, migrate_format_2)[format_version - 1 :]:
        model = migrate(model)
    validate_model(model, file.unused)
    if format_version < 3:  # This follows validation, as it indexes the columns by the rules.
        model = msgspec.structs.replace(model, rules=annotate_variables(model.rules, model.schema))
    return model, file.unused


@contextmanager
def wrap_encode_errors() -> Iterator[None]:
    """Report why a model's file would not load as an InputError."""
    try:
        yield
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 30) : error.end + 30]
        problem = f"the name or label {text!r} has a lone surrogate, which is not valid Unicode"
        raise InputError(f"the model cannot be saved: {problem}") from error
    except (ValueError, msgspec.DecodeError) as error:
        # JSON has no literal for NaN or infinity, so msgspec encodes them as null.
        problem = str(error).replace("got `null`", "got NaN or infinity")
        raise InputError(f"the model cannot be saved: {problem}") from error


@contextmanager
def wrap_decode_errors(path: FilePath) -> Iterator[None]:
    """Report a decoding or validation error as an InputError that names `path`."""
    try:
        yield
    except RecursionError as error:
        raise InputError(f"{path} is a damaged model file: it is nested too deeply") from error
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is a damaged model file: {error}") from error


def _check_size(content: bytes, path: FilePath) -> None:
    if len(content) > MAX_MODEL_BYTES:
        raise InputError(f"{path} exceeds the limit for a model file, {MAX_MODEL_BYTES:,} bytes")


def _convert_parameters(model: Model, convert: Callable[[Any], Any]) -> Model:
    parameters = {name: convert(value) for name, value in model.parameters.items()}
    return msgspec.structs.replace(model, parameters=parameters)
