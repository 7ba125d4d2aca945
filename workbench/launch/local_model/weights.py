"""Finding a model's GGUF file, which is downloaded or made the first time, and then kept in the cache."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gateway.environment import NO_DOWNLOADS, downloads_allowed
from gateway.files import cache_dir
from gateway.model.errors import Error
from workbench.launch.local_model.conversion import SETTINGS, Conversion, weight_files
from workbench.launch.local_model.gguf_file import require_gguf
from workbench.launch.local_model.steps import Steps, require_space

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(:\w[\w.-]*)?", re.ASCII)
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_PREFERRED = ("Q4_K_M", "Q4_0", "Q8_0")


@dataclass(frozen=True)
class Source:
    name: str
    path: Path | None
    """A GGUF file or a folder of safetensors. None for a name on Hugging Face."""


def locate(model: str | os.PathLike[str]) -> Source:
    given = os.fspath(model)
    path = Path(given).expanduser()
    if given and path.is_dir():
        names = [each.name for each in path.iterdir()]
        if weight_files(names):
            return Source(path.resolve().name, path.resolve())
        if len(models := _gguf_models(names)) != 1:
            if models:
                raise Error(f"{path} holds several models: {', '.join(models)}. Name one of these files.")
            raise Error(f"{path} holds no .gguf file and no model.safetensors. Name a model's folder.")
        [[first, *_]] = models.values()
        path /= first
    if path.is_file():
        require_gguf(path)
        return Source(path.stem, path.absolute())
    if isinstance(model, str) and path.suffix.lower() != ".gguf" and _HUB_NAME.fullmatch(given):
        return Source(given, None)
    raise Error(
        f"There is no file or folder {path}. Give a .gguf file, a model's folder, "
        "or a name on Hugging Face: 'owner/repository[:Q4_K_M]'."
    )


def provide(source: Source, steps: Steps, *, allow_parts: bool) -> Path:
    """The GGUF file, or the first of its parts."""
    if source.path and source.path.is_file():
        file = source.path
    else:
        home = cache_dir("models") / _folder_name(source)
        if not any(home.glob("*.gguf")):
            with steps.alone(home.with_name(f"{home.name}.lock"), f"prepare {source.name}"):
                if not any(home.glob("*.gguf")):
                    _prepare(source, home, steps, allow_parts)
        file = min(home.glob("*.gguf"))
    _check_parts(source.name, file.name, allow_parts)
    return file


def _folder_name(source: Source) -> str:
    if not source.path:
        return re.sub("[/:]", "--", source.name.lower())
    files = sorted(
        path for path in source.path.iterdir() if path.name in SETTINGS or weight_files([path.name])
    )
    state = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return f"{source.name}-{hashlib.sha256(repr(state).encode()).hexdigest()[:8]}"


def _prepare(source: Source, home: Path, steps: Steps, allow_parts: bool) -> None:
    """`home` appears whole or not at all. Only what was downloaded is kept after a failure."""
    downloads, scratch = (home.with_name(f"{home.name}.{kind}") for kind in ("downloads", "partial"))
    shutil.rmtree(scratch, ignore_errors=True)
    (made := scratch / "made").mkdir(parents=True)
    try:
        if source.path:
            size = sum((source.path / name).stat().st_size for name in weight_files(os.listdir(source.path)))  # noqa: PTH208
            conversion = Conversion(str(source.path), source.path, size, None, scratch, steps)
            require_space(scratch.parent, conversion.disk_bytes, source.name)
            conversion.write(made / "model.gguf")
        else:
            _download(source.name, downloads, made, steps, allow_parts)
        shutil.rmtree(home, ignore_errors=True)
        made.rename(home)
    except OSError as error:
        raise Error(
            f"{source.name} could not be prepared in {home.parent}: {error}. "
            "Make room, or set WORKBENCH_CACHE to another folder."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(downloads, ignore_errors=True)
    steps.report(f"Kept {source.name} in {home}")


def _download(name: str, downloads: Path, made: Path, steps: Steps, allow_parts: bool) -> None:
    if not downloads_allowed():
        raise Error(
            f"{name} is not in the cache, and {NO_DOWNLOADS} forbids downloading it. Name a .gguf file."
        )
    from workbench.launch.local_model.hub import Repository

    repository_name, _, quantization = name.partition(":")
    repository = Repository(repository_name, steps)
    folder = downloads / re.sub(r"\W", "", repository.commit)
    for outdated in set(downloads.glob("*")) - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)

    if models := _gguf_models(repository.names):
        parts = _choose(models, quantization, repository_name)
        _check_parts(name, parts[0], allow_parts)
        files = repository.files(parts, folder)
        require_space(downloads.parent, sum(file.missing_bytes for file in files), name)
        repository.download(files)
        for file in files:
            require_gguf(file.path)
        for file in files:
            file.path.rename(made / file.path.name)
    elif files := repository.files(weight_files(repository.names), folder):
        settings = repository.files([each for each in SETTINGS if each in repository.names], folder)
        repository.download(settings, quietly=True)
        size = sum(file.size for file in files)
        conversion = Conversion(name, folder, size, quantization.upper() or None, made.parent, steps)
        require_space(
            downloads.parent, sum(file.missing_bytes for file in files) + conversion.disk_bytes, name
        )
        repository.download(files)
        conversion.write(made / "model.gguf")
    else:
        raise Error(
            f"{repository_name} holds no .gguf file and no model.safetensors. Name another repository."
        )


def _gguf_models(names: Iterable[str]) -> dict[str, list[str]]:
    """The parts of each model. A projector for images is none."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        if name.endswith(".gguf") and "mmproj" not in name.lower():
            models.setdefault(_PART.sub("", name), []).append(name)
    return models


def _choose(models: dict[str, list[str]], quantization: str, repository: str) -> list[str]:
    for wanted in [quantization] if quantization else _PREFERRED:
        label = re.compile(rf"(^|[-._/]){re.escape(wanted)}[-./]", re.IGNORECASE)
        if matches := list(filter(label.search, models)):
            return models[min(matches, key=len)]
    if not quantization and len(models) == 1:
        return next(iter(models.values()))
    raise Error(
        f"{repository} has no {quantization or _PREFERRED[0]} file. It has {', '.join(models)}. "
        f"Name the quantization of one, as in '{repository}:Q5_K_M'."
    )


def _check_parts(name: str, file: str, allow_parts: bool) -> None:
    if _PART.search(file) and not allow_parts:
        raise Error(f"{name} is split into several files, which Ollama cannot load. Pass server='llama.cpp'.")
