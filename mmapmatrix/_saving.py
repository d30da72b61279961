"""What our pickles hold: public classes, and versioned saved forms of everything private.

A pickle outlives the release that wrote it, so it must name no private class or attribute. Instead a private object
is saved as a plain dict, `{"saved as": FORM, field: value, ...}`, by the table below, which is the format. When a class
or an attribute is renamed, change the table's right-hand side. When the fields of a form change, raise VERSION and
translate the earlier one in `_pickles.py`.
"""

import importlib
import inspect
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from mmapmatrix.errors import FormatError

VERSION = 1
FORM_KEY = "saved as"

# For each form: the class that is saved so, what makes one again if not the class itself, and the fields. Those are
# the object's attributes, and the keywords of what makes it.
# fmt: off
FORMS = {
    "view": ("_view.view:View", "", "store rows columns chosen_sides"),
    # Row maps
    "range": ("_store.rows:RowRange", "", "rows"),
    "list": ("_store.rows:RowList", "", "rows"),
    "mask": ("_store.rows:RowMask", "", "words"),
    "runs": ("_store.rows:RowRuns", "", "firsts lengths"),
    "composed": ("_store.rows:ComposedRows", "", "outer inner"),
    "random side": ("_view.splits:RandomRows", "", "total left is_left key"),
    "dealt rows": ("_view.splits:DealtRows", "", "deal parts"),
    "deal": ("_view.splits:Deal", "", "total count key"),
    # Stores. A file is saved as the way to open the very same one again, never as its data.
    "file": ("_store.store:Store", "_store.opening:reopen_store", "identity key digest"),
    "identity": ("_io.files:FileIdentity", "", "path inode size modified_ns version changed_ns sample"),
    "parts": ("_store.parts:ConcatStore", "", "parts"),
    "join": ("_view.join_store:JoinStore", "", "left right matches dtype"),
    "side values": ("_view.join_store:SideValuesStore", "", "view names dtype"),
    "assigned": ("_view.assign_store:AssignedStore", "", "view formulas"),
    "formula": ("_view.assign_functions:Formula", "_view.assign_functions:unpickled_formula", "name pickled_function "
                "dtype side_type texts is_ordered is_numeric inputs tried values"),
    "view as a store": ("_view.view_store:ViewStore", "", "view"),
    "memory": ("_view.join_store:MemoryStore", "", "values columns categories own_dtypes sides side_places ordered "
               "numeric"),
    "parquet": ("_store.parquet:ParquetStore", "_store.parquet:reopen_parquet", "identity dtype about"),
    # A table of text keeps all that was decided and counted, so that no process has to index it again.
    "text": ("_store.text:TextStore", "_store.text:reopen_text", "file facts"),
    "text file": ("_store.text:IndexedFile", "", "identity layout chunks counts"),
    "text facts": ("_store.text:SharedFacts", "", "dtype columns categories with_gaps rounding"),
    "text chunks": ("_store.text:ChunkIndex", "", "offsets lines rows checksums"),
    "rounding": ("_table.casting:RoundingWarner", "", "dtype seen count"),
    "layout": ("_text.layout:Layout", "", "path dialect plan fields header header_line offset lines_above titles "
               "comments_above stated_rows has_rows numeric_header"),
    "dialect": ("_text.layout:Dialect", "", "sep quotechar decimal options brackets"),
    "fields": ("_text.layout:Fields", "", "names usual_count most_count missing moved blank_is_row has_spaced_rows"),
    "plan": ("_table.plan:Plan", "", "columns categories sides index_name units dtype ordered numeric places "
             "side_places left_out given elements lengths date_formats amounts is_named "
             "verbatim_places widening is_guarded"),
    "side": ("_table.schema:Side", "", "key type position"),
    "read options": ("_table.options:ReadOptions", "", "sep header names index_col usecols skiprows nrows na_values "
                     "keep_default_na decimal thousands quotechar comment encoding on_bad_lines exclude categorical "
                     "skipfooter expand side_columns parse_dates date_format dayfirst"),
    "line counts": ("_text.reading:Counts", "", "rows lines blank_lines comment_lines repeated_headers bare_rows "
                    "first_bare_line skipped_rows skipped_lines footer_lines"),
    # Side columns
    "numbers": ("_table.side_columns:NumberColumn", "", "values type has_gaps"),
    "side type": ("_table.side_columns:SideType", "", "dtype zone day_first decimals is_unmarked is_one_of_several"),
    "texts": ("_table.side_columns:TextColumn", "", "text ends"),
    # Folds
    "folding": ("_view.splits:Folding", "", "partition trains validates"),
    "consecutive parts": ("_view.splits:ConsecutiveParts", "", "view edges"),
    "random parts": ("_view.splits:RandomParts", "", "view deal"),
    "group parts": ("_view.splits:GroupParts", "", "view names keys parts"),
    "listed parts": ("_view.splits:ListedParts", "", "view planes"),
    # Training
    "spec": ("_load.features:Spec", "", "features target dtype target_dtype categories fill mean scale sample_weight "
             "target_mean target_scale absent_codes sequence one_hot refuses_missing units knows_conventions "
             "assigned"),
    "sequences": ("_load.order:Sequences", "", "length horizon stride firsts before"),
    "weights": ("_load.weighted:ItemWeights", "", "view sequences sums classes class_weights"),
    "position": ("_load.state:Position", "", "epoch stages"),
    "stage": ("_load.state:Stage", "", "world_size batch_size drop_last steps"),
    "pass": ("_load.state:Pass", "", "start steps handed_over"),
    # Profiles
    "heading": ("_inspect.summary:Heading", "", "shape dtype stored_shape paths format disk_bytes side_count"),
    "side profile": ("_inspect.profile.sides:SideProfile", "", "name position type present distinct range commonest"),
    "place": ("_inspect.profile.places:Place", "", "origin row column selector arguments"),
    "profiled": ("_inspect.profile.places:Origin", "", "pickled"),
    "column profiles": ("_inspect.profile.columns:ColumnProfiles", "", "names categories present infinite distinct "
                        "is_whole mean std lowest quantiles highest common_values common_counts edges histogram"),
}

# The private state of public classes and their bases. The field `name` is the attribute `_name`.
STATES = {
    "Folds": "folding",
    "Profile": "heading columns sides",
    "Finding": "words place",
    "RowDataset": "matrix spec with_rows transform sequences",
    "EpochLoader": "shuffle seed drop_last given_rank given_world_size weights position pass device",
    "BucketSampler": "ranked buckets seed epoch given_rank given_world_size",
    "Model": "spec means",
    "LinearPredictor": "places",
    "GeneralizedLinearModel": "null",
    "PCA": "total",
    "Regressor": "scales standard_errors freedom has_intercept weight_column",
}
# fmt: on

_FORM_OF_CLASS = {f"mmapmatrix.{saved_class}": form for form, (saved_class, _, _) in FORMS.items()}


class Pickled:
    """The base of a public class that is listed in STATES.

    Its public attributes, and any that a user's subclass adds, are pickled as they are. Private attributes that our
    classes declare but STATES does not list are caches, and stay behind.
    """

    def __getstate__(self) -> dict[str, Any]:
        attributes, bases = dict(vars(self)), [base for base in type(self).__mro__ if _is_ours(base)]
        fields = {name: attributes.pop(f"_{name}") for name in _fields_of(self) if f"_{name}" in attributes}
        declared = {name for base in bases for name in vars(base) if name.startswith("_")}
        return {**pickled_state(**fields), "attributes": {k: v for k, v in attributes.items() if k not in declared}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "saved fields" not in state:
            state = _found("_pickles:upgraded_state")(state, _fields_of(self))
        vars(self).update(state["attributes"], **{f"_{name}": value for name, value in saved_fields(state).items()})


def pickled_state(**fields: Any) -> dict[str, Any]:
    """The `__getstate__` of a public class whose private state is these fields."""
    memo: dict[int, Any] = {}
    return {"version": VERSION, "saved fields": {name: saved(value, memo) for name, value in fields.items()}}


def saved_fields(state: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that `pickled_state` was given."""
    if state["version"] > VERSION:
        raise FormatError(f"this pickle has version {state['version']}; upgrade mmapmatrix to load it")
    memo: dict[int, Any] = {}
    return {name: restored(value, memo) for name, value in state["saved fields"].items()}


def saved(value: Any, memo: dict[int, Any]) -> Any:
    """`value` in its saved form, if it has one or is a tuple of things that do. `memo` keeps shared objects shared."""
    if type(value) is tuple and value and _form_of(value[0].__class__):
        return tuple(saved(item, memo) for item in value)
    if (form := _form_of(value.__class__)) is None:
        return value
    if id(value) not in memo:
        fields = {name: saved(getattr(value, name), memo) for name in FORMS[form][2].split()}
        # The memo holds the object too, so that its id is not used again.
        memo[id(value)] = value, {FORM_KEY: form, **fields}
    return memo[id(value)][1]


def restored(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """The object that a saved form stands for. Anything else comes back as it is."""
    memo = {} if memo is None else memo
    if type(value) is tuple and value and _is_form(value[0]):
        return tuple(restored(item, memo) for item in value)
    if not _is_form(value):
        return value
    if id(value) not in memo:
        saved_class, maker, _ = FORMS[value[FORM_KEY]]
        fields = {name: restored(field, memo) for name, field in value.items() if name != FORM_KEY}
        memo[id(value)] = _found(maker or saved_class)(**fields)
    return memo[id(value)]


def reduced(value: Any) -> tuple[Any, ...]:
    """The `__reduce__` of a private class, for the way to a worker that runs this very release."""
    return restored, (saved(value, {}),)


def make_public(module: str, *classes: type) -> None:
    """Have pickles and `help` name these classes by their public module.

    `help` also gets plain signatures for their methods, and for the rest of that module's `__all__`.
    """
    for each in classes:
        each.__module__ = module
    names = vars(sys.modules[module])
    for public in {*classes, *map(names.get, names["__all__"])}:
        hide_annotations(public)


def hide_annotations(public: Any) -> None:
    """Leave the types out of the signature of a function, or of a class's public methods.

    Written out, they bury the names: NumPy's DTypeLike alone takes hundreds of characters. The docstring says what
    each argument takes, and `__annotations__` stays for tools.
    """
    if isinstance(public, type):
        for base in filter(_is_ours, public.__mro__):
            for name, member in vars(base).items():
                if name == "__init__" or not name.startswith("_"):
                    hide_annotations(member)
    elif isinstance(public, classmethod | staticmethod):
        hide_annotations(public.__func__)
    elif inspect.isfunction(public) and "__signature__" not in vars(public):
        parameters = inspect.signature(public).parameters.values()
        vars(public)["__signature__"] = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def _is_form(value: Any) -> bool:
    return type(value) is dict and isinstance(value.get(FORM_KEY), str)


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "mmapmatrix"


def _fields_of(thing: Pickled) -> list[str]:
    return [name for base in type(thing).__mro__ if _is_ours(base) for name in STATES.get(base.__name__, "").split()]


@cache
def _form_of(kind: type) -> str | None:
    """The form of a class, or else that of its nearest base that has one."""
    forms = (_FORM_OF_CLASS.get(f"{base.__module__}:{base.__name__}") for base in kind.__mro__)
    return next(filter(None, forms), None)


def _found(place: str) -> Any:
    module, name = place.split(":")
    return getattr(importlib.import_module(f"mmapmatrix.{module}"), name)
