"""Reading a job file, with errors that name the key."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from recourse_core.errors import InputError
from recourse_core.job.settings import BUILT_IN_MODELS, Job

Model = TypeVar("Model", bound=BaseModel)

# A real job nests five deep and holds a few thousand values. These stop YAML's recursion and its aliases' blow-up.
MAX_DEPTH = 30
MAX_VALUES = 1_000_000

# `module:function`, or `path/to/module.py:function`.
CODE_REFERENCE = re.compile(r"(?P<module>.+\.py|[A-Za-z_][\w.]*):(?P<name>[A-Za-z_]\w*)")


class _JobLoader(yaml.SafeLoader):
    """YAML in which `yes` and `no` are words, and a repeated key is an error and not a silent override."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self.depth = 0
        self.values = 0
        self.sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts an alias as all that it stands for, since a few lines of aliases can stand for billions of values."""
        event = self.peek_event()
        before = self.values
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _problem(f"keys and lists may nest at most {MAX_DEPTH} deep", event)
        node = super().compose_node(parent, index)
        self.depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self.values += 1
            self.sizes[id(node)] = self.values - before
        elif id(node) in self.sizes:
            self.values += self.sizes[id(node)]
        else:
            raise _problem("an alias stands for something that holds it", event)
        if self.values > MAX_VALUES:
            raise _problem(f"a job may hold at most {MAX_VALUES:,} values, with its aliases written out", event)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise _problem(f"{key.value!r} is given twice", key)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def word_or_boolean(self, node: Any) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)

    def code_or_integer(self, node: Any) -> Any:
        """YAML 1.1 would read the postcode 010 as the octal number 8, and the level 1:30 as 90."""
        return node.value if re.fullmatch(r"0\d+|.*:.*", node.value) else self.construct_yaml_int(node)


def _problem(what: str, where: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=what, problem_mark=where.start_mark)


# A job has no dates, only levels and file names that look like them.
_JobLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_JobLoader.add_constructor("tag:yaml.org,2002:bool", _JobLoader.word_or_boolean)
_JobLoader.add_constructor("tag:yaml.org,2002:int", _JobLoader.code_or_integer)


def load_job(path: str | Path) -> Job:
    """The job in a YAML file, with its relative paths made absolute."""
    try:
        data = Path(path).read_bytes()
        keys = yaml.load(_as_typed(data.decode(json.detect_encoding(data))), _JobLoader)
    except OSError as error:
        raise InputError(f"cannot read the job file {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise InputError(f"line {line} of {path} is not UTF-8 text: save the file as UTF-8") from error
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).replace('"<unicode string>", ', "").split())
        raise InputError(f"{path} is not valid YAML: {cause}") from error
    if not isinstance(keys, dict):
        raise InputError(f"{path} is not a job file: it should hold keys such as `train` and `actions`")
    return anchored(validated(Job, keys, str(path)), Path(path).resolve().parent)


def _as_typed(text: str) -> str:
    """Without what copying from a web page adds: a code fence, and no-break spaces in indents and after colons."""
    text = re.sub(r"(?m)^```\w*(?=\s*$)", "", text)
    return re.sub(r"(?m)(?:^|(?<=[:,-]))[ \u00a0]+", lambda spaces: " " * len(spaces[0]), text)


def validated(model: type[Model], keys: Mapping[str, Any], source: str) -> Model:
    """`model` built from `keys`, or one message that lists what is wrong with them."""
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            where = ".".join(map(str, problem["loc"]))
            what = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                what = "unknown key" + (suggestion(where, model.model_fields) if len(problem["loc"]) == 1 else "")
            problems.append(f"{where}: {what}" if where else what)
        raise InputError(f"{source}: {'; '.join(problems)}") from None


def suggestion(word: str, known: Iterable[object]) -> str:
    """A hint at the known name that `word` may be a misspelling of, or nothing."""
    names = {str(name).casefold(): str(name) for name in known}
    close = difflib.get_close_matches(word.casefold(), names, n=1)
    return f" (did you mean {names[close[0]]!r}?)" if close else ""


def anchored(job: Job, folder: Path) -> Job:
    """`job` with its paths, and modules that lie in `folder`, made absolute."""
    tables = {
        key: _anchored_path(place, folder) for key in ("train", "applicants", "recent") if (place := getattr(job, key))
    }
    models = {key: anchored_model(place, folder) for key in ("model", "refit") if (place := getattr(job, key))}
    versions = [anchored_model(place, folder) for place in job.versions]
    notices = job.notices
    if notices.template:
        notices = notices.model_copy(update={"template": _anchored_path(notices.template, folder)})
    return job.model_copy(update=tables | models | {"versions": versions, "notices": notices})


def anchored_model(place: str, folder: Path) -> str:
    """The place of a model, made absolute where it is a path or a module that lies in `folder`."""
    if place in BUILT_IN_MODELS or place.startswith("models:/"):
        return place
    if not (code := CODE_REFERENCE.fullmatch(place)):
        return _anchored_path(place, folder)
    if code["module"].endswith(".py"):
        return f"{_anchored_path(code['module'], folder)}:{code['name']}"
    beside = folder / (code["module"].replace(".", "/") + ".py")
    return f"{beside}:{code['name']}" if beside.exists() else place


def _anchored_path(place: str, folder: Path) -> str:
    return place if "://" in place or place.startswith("builtin:") else str(folder / Path(place).expanduser())
