"""Reading and writing behavior trees as BehaviorTree.CPP version 4 XML.

A file and the files that it includes are parsed into elements that know their source locations, then into genes.
Editors preserve nodes and their ports, but not the root's attributes. A tank's radar and name are therefore written on
a `Radar` decorator at the top of the main tree, which is not a gene.
"""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from arena.brains.brain import MAX_BRAIN_GENES, GeneArray, Radar
from arena.brains.signals import ALL_ACTIONS, NOTATION
from arena.brains.trees import nodes
from arena.brains.trees.nodes import DEPTH_STRIDE, MAX_PARAMETER, MAX_TREE_DEPTH, NODE_TYPES
from arena.brains.trees.tree_brain import TreeBrain
from classifier.notation import NotationError, suggest_spelling
from maps.validation import InputError, read_text

MAX_BRAIN_FILE_BYTES = 4_000_000  # for a file and all its includes
MAX_INCLUDED_FILES = 64


@dataclass
class XmlElement:
    """An element with lower-case attribute names. `source_location` is "FILE: line N"."""

    source_location: str
    tag: str
    attributes: dict[str, str]
    children: list[XmlElement] = field(default_factory=list)

    def make_error(self, message: str) -> InputError:
        """Return an error that prefixes `message` with this element's location and tag."""
        return InputError(f"{self.source_location}: <{self.tag[:40]}> {message}")

    def iter_elements(self) -> Iterator[XmlElement]:
        """Yield this element and its descendants in preorder."""
        yield self
        for child in self.children:
            yield from child.iter_elements()


class TreeDocument(NamedTuple):
    """A parsed file. The dictionaries map lower-case IDs to BehaviorTree elements."""

    root: XmlElement
    local_trees: dict[str, XmlElement]
    trees: dict[str, XmlElement]  # local and included; a local tree shadows an included one


def _parse_xml(path: Path, text: str) -> XmlElement:
    """Return the root element of `text`, the content of `path`. DOCTYPEs and excessive nesting are rejected."""
    parser = expat.ParserCreate()
    stack = [XmlElement(str(path), "", {})]

    def get_location() -> str:
        return f"{path}: line {parser.CurrentLineNumber + leading_line_count}"

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        element = XmlElement(get_location(), tag, {key.lower(): value.strip() for key, value in attributes.items()})
        # Four levels are not tree nodes: the stack's placeholder, <root>, <BehaviorTree> and <Radar>.
        if len(stack) > MAX_TREE_DEPTH + 4:
            raise element.make_error(f"is nested more than {MAX_TREE_DEPTH} deep; flatten the tree")
        if len(element.attributes) < len(attributes):
            raise element.make_error("has an attribute twice; remove one")
        # Editors write unset ports as empty strings. Empty `bits` is meaningful: a condition that always holds.
        element.attributes = {key: value for key, value in element.attributes.items() if value or key == "bits"}
        stack[-1].children.append(element)
        stack.append(element)

    def reject_doctype(*_details: object) -> None:
        raise InputError(f"{get_location()}: a DOCTYPE, and the entities that it declares, are not allowed; remove it")

    leading_line_count = text[: len(text) - len(text.lstrip())].count("\n")
    parser.StartElementHandler = start_element
    parser.EndElementHandler = lambda _tag: stack.pop()
    parser.StartDoctypeDeclHandler = reject_doctype
    try:
        parser.Parse(text.strip(), True)
    except expat.ExpatError as error:
        location = f"{path}: line {error.lineno + leading_line_count}"
        raise InputError(f"{location}: {expat.ErrorString(error.code)}; correct the XML there") from None
    return stack[0].children[0]


class _DocumentReader:
    """Reads a file and its includes, each once, and nothing outside the directory of `main_path`."""

    def __init__(self, main_path: Path) -> None:
        self.main_name = main_path.name
        self.directory = _resolve_path(main_path.parent)
        self.byte_count = 0
        self.documents: dict[Path, TreeDocument | None] = {
            _resolve_path(main_path): None
        }  # None while it is being read

    def read_document(self, path: Path) -> TreeDocument:
        """Parse `path` and, recursively, the files that it includes."""
        text = read_text(path, MAX_BRAIN_FILE_BYTES)
        self.byte_count += len(text.encode())
        root = _parse_xml(path, text)
        local_trees: dict[str, XmlElement] = {}
        included_trees: dict[str, XmlElement] = {}
        if root.tag.lower() != "root" or root.attributes.get("btcpp_format", "4") != "4":
            raise root.make_error('is not a version 4 tree file; start it with <root BTCPP_format="4">')
        for element in root.children:
            tag = element.tag.lower()
            name = element.attributes.get("id", "").lower()
            if tag == "include":
                included_trees |= self._read_include(element, path.parent).trees
            elif tag == "behaviortree" and len(element.children) <= 1:  # an editor's new tree is empty
                if local_trees.setdefault(name, element) is not element:
                    raise element.make_error(f"repeats the ID {name[:40]!r}; rename one")
            elif tag != "treenodesmodel":
                raise element.make_error("is not allowed here; write <BehaviorTree ID=...> around exactly one node")
        return TreeDocument(root, local_trees, included_trees | local_trees)

    def _read_include(self, element: XmlElement, directory: Path) -> TreeDocument:
        """Return the document that the <include> `element` names, relative to `directory`."""
        if element.attributes.keys() != {"path"}:
            raise element.make_error('takes a path and nothing else; write <include path="parts.xml"/>')
        path_attribute = element.attributes["path"]
        path = directory / path_attribute.replace("\\", "/")
        portable_path = PureWindowsPath(path_attribute)
        real_path = _resolve_path(path)
        # Messages are copied into shared pages, so they omit directories that may be above the file's own.
        has_private_prefix = portable_path.anchor or ".." in portable_path.parts
        displayed_path = f".../{portable_path.name}" if has_private_prefix else path_attribute
        prefix = f"names {displayed_path[:80]!r}, which"
        if not real_path.is_relative_to(self.directory):
            raise element.make_error(f"{prefix} is outside the directory of {self.main_name}; copy the file into it")
        if portable_path.anchor:
            path = directory / os.path.relpath(real_path, _resolve_path(directory))
        if real_path not in self.documents:
            if not os.path.isfile(real_path):  # noqa: PTH113 (Path's own raises on a name that is too long)
                raise element.make_error(f"{prefix} is not a file; give a path relative to this file's directory")
            if (
                len(self.documents) > MAX_INCLUDED_FILES
                or self.byte_count + real_path.stat().st_size > MAX_BRAIN_FILE_BYTES
            ):
                raise element.make_error(
                    f"exceeds {MAX_INCLUDED_FILES} files or {MAX_BRAIN_FILE_BYTES:,} bytes in total; include less"
                )
            self.documents[real_path] = None
            self.documents[real_path] = self.read_document(path)
        if (document := self.documents[real_path]) is None:
            raise element.make_error(f"{prefix} closes a cycle of includes; remove one")
        return document


def _resolve_path(path: Path) -> Path:
    """Resolve symbolic links. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(path))


def read_tree_document(path: Path) -> TreeDocument:
    """Return the parsed tree file at `path`, with its includes resolved, or raise `InputError`."""
    return _DocumentReader(path).read_document(path)


_TYPES_BY_TAG = {
    node_type.tag.lower(): type_index
    for type_index, node_type in enumerate(NODE_TYPES)
    if type_index != nodes.NO_TIMEOUT
}
_CATEGORY_TAGS = ("action", "condition", "decorator", "control")  # <Action ID="Do"/> is another way to write <Do/>
_CONE_FIELDS = [(cone, dimension) for cone in ("chassis", "turret") for dimension in ("field", "range")]
_RADAR_ATTRIBUTES = ("name", "radar_capped", *map("_".join, _CONE_FIELDS))  # also allowed on the root
_ROOT_ATTRIBUTES = ("btcpp_format", "btcpp_version", "main_tree_to_execute", "project_name")
_LABEL_ATTRIBUTES = ("name", "_description")
_EDITOR_ATTRIBUTES = ("_description", "_autoremap", "_uid", "_fullpath")
_SCRIPT_ATTRIBUTES = ("_skipif", "_successif", "_failureif", "_while", "_onsuccess", "_onfailure", "_onhalted", "_post")
_BOOLEANS = {"true": 1, "1": 1, "false": 0, "0": 0}
_PORT_DEFAULTS = {(nodes.DO, "msec"): "0", (nodes.RUN_ONCE, "then_skip"): "true"} | {
    (node_type, port): default
    for node_type in range(len(NODE_TYPES))
    if nodes.PARALLEL_TYPES >> node_type & 1
    for port, default in (("success_count", "-1"), ("failure_count", "1"))
}
type TreeGene = tuple[int, int, int, int]
type TreesById = dict[str, XmlElement]


@cache
def load_subtree_library() -> TreesById:
    """Return the built-in subtrees, which any file can reference, by lower-case ID."""
    return read_tree_document(Path(__file__).with_name("library.xml")).trees


def _get_tag(element: XmlElement) -> str:
    """Return the name of the node type of `element`, in either of its two spellings."""
    return element.attributes.get("id", "") if element.tag.lower() in _CATEGORY_TAGS else element.tag


def _get_known_attributes(element: XmlElement, known: list[str]) -> dict[str, str]:
    """Return the attributes of `element` that are in `known`. Any other, except editor metadata, is an error."""
    ignored = [*_EDITOR_ATTRIBUTES, "name", *(["id"] if element.tag.lower() in _CATEGORY_TAGS else [])]
    for key in element.attributes:
        if key in _SCRIPT_ATTRIBUTES:
            raise element.make_error(f"has a script in {key}, and scripts are not supported; use <If> and <Do>")
        if key not in known + ignored and not key.startswith(("xmlns", "xsi:")):
            raise element.make_error(f"has no attribute {key[:40]!r}; {suggest_spelling(key, [*known, 'name'])}")
    return {key: value for key, value in element.attributes.items() if key in known}


def _parse_count(element: XmlElement, port: str, text: str) -> int:
    """Parse `text`, the value of `port` on `element`, as milliseconds or a count. A count of -1 is UNLIMITED."""
    is_duration = port.endswith("msec")
    if text == "-1" and not is_duration:
        return nodes.UNLIMITED
    minimum = 0 if is_duration else 1
    if not (text.isascii() and text.isdigit() and len(text) < 10 and minimum <= int(text) <= MAX_PARAMETER):
        allowed = f"from 0 to {MAX_PARAMETER:,}" if is_duration else f"from 1 to {MAX_PARAMETER:,}, or -1 for all"
        raise element.make_error(f"has {port}={text[:20]!r}; give a whole number {allowed}")
    return int(text)


def _parse_gene(element: XmlElement, depth: int) -> TreeGene:
    """Validate `element` and return its gene at `depth`, in the form of `Brain.signal_genes`."""
    if (tag := _get_tag(element)).lower() == "radar":
        raise element.make_error("is not allowed here; put it at the top of the main tree, around all other nodes")
    if (node_type := _TYPES_BY_TAG.get(tag.lower())) is None:
        raise element.make_error(
            f"is not a known node; {suggest_spelling(tag, (NODE_TYPES[index].tag for index in _TYPES_BY_TAG.values()))}"
        )
    # A sample gene with a parameter of 1 and a mask of 0 has every port of its type.
    known = [port.lower() for port in nodes.get_ports(np.array([node_type, 1, 0, 0]))]
    ports = {
        port: _PORT_DEFAULTS[node_type, port] for port in known if (node_type, port) in _PORT_DEFAULTS
    } | _get_known_attributes(element, known)
    for port in known:
        if port not in ports:
            raise element.make_error(f'needs {port}="..."; fill it in')
    _check_children(element, nodes.LEAF if node_type == nodes.SUBTREE else NODE_TYPES[node_type].category)
    if nodes.CONDITIONAL_TYPES >> node_type & 1 and len(element.children) not in (2, 3):
        raise element.make_error(f"has {len(element.children)} children; give it a condition and one or two branches")
    parameter = _parse_count(element, port, ports[port]) if (port := NODE_TYPES[node_type].parameter_port) else 0
    mask, pattern = _parse_mask_and_pattern(element, node_type, ports)
    if nodes.PARALLEL_TYPES >> node_type & 1 and max(parameter, mask) > len(element.children):
        raise element.make_error(f"waits for more children than its {len(element.children)}; lower the count")
    if (node_type, parameter) == (nodes.TIMEOUT, 0):
        node_type = nodes.NO_TIMEOUT
    return node_type + DEPTH_STRIDE * depth, parameter, mask, pattern


def _parse_mask_and_pattern(element: XmlElement, node_type: int, ports: dict[str, str]) -> tuple[int, int]:
    """Return the MASK and PATTERN words for `element`, whose meaning depends on `node_type`, from its `ports`."""
    if node_type == nodes.SUBTREE:
        return nodes.encode_subtree_name(ports["id"].partition("#")[0].lower())
    if nodes.PARALLEL_TYPES >> node_type & 1:
        return _parse_count(element, "failure_count", ports["failure_count"]), 0
    if node_type == nodes.RUN_ONCE:
        if ports["then_skip"].lower() not in _BOOLEANS:
            raise element.make_error(f"has then_skip={ports['then_skip'][:20]!r}; give true or false")
        return _BOOLEANS[ports["then_skip"].lower()], 0
    try:
        mask, pattern = NOTATION.parse_bits(ports.get("bits", ""), actions=node_type == nodes.DO)
    except NotationError as error:
        raise element.make_error(f"bits: {error}") from None
    if node_type == nodes.DO and mask & ~ALL_ACTIONS:
        raise element.make_error(
            f"cannot set the senses {NOTATION.format_bits(mask & ~ALL_ACTIONS, mask)}; test them with <If>"
        )
    return mask, pattern


def _check_children(element: XmlElement, category: int) -> None:
    """Raise `InputError` unless `element` has a number of children that is valid for `category`."""
    # LEAF, DECORATOR and CONTROL are 0, 1 and 2: their child counts, except that a control takes 1 or more.
    if category != min(len(element.children), nodes.CONTROL) and not (category == nodes.CONTROL and element.children):
        expected = ("none", "exactly one", "at least one")[category]
        raise element.make_error(f"has {len(element.children)} children; give it {expected}")


def _find_radar_node(tree: XmlElement) -> XmlElement | None:
    return next((top for top in tree.children if _get_tag(top).lower() == "radar"), None)


def _get_root_node(tree: XmlElement) -> XmlElement:
    """Return the element of the root gene of the BehaviorTree `tree`, skipping a Radar decorator."""
    _check_children(parent := _find_radar_node(tree) or tree, nodes.DECORATOR)
    return parent.children[0]


def _flatten_branch(
    element: XmlElement, trees: TreesById, lookup_stack: list[str], depth: int
) -> Iterator[tuple[TreeGene, dict[str, str]]]:
    """Yield the gene and labels of `element` (at `depth`) and its descendants in preorder, inlining subtrees.

    `lookup_stack` holds the IDs of the `trees` that are being inlined, to detect cycles.
    """
    if depth > MAX_TREE_DEPTH:
        raise element.make_error(f"is nested more than {MAX_TREE_DEPTH} deep, counting lookups; flatten the tree")
    gene = _parse_gene(element, depth)
    labels = {key: text for key, text in element.attributes.items() if key in _LABEL_ATTRIBUTES}
    if gene[nodes.TYPE_DEPTH] % DEPTH_STRIDE == nodes.SUBTREE:
        name = element.attributes["id"].lower()
        if name in lookup_stack:
            raise element.make_error(f"closes a cycle of lookups, {' > '.join([*lookup_stack, name])}; remove one")
        if name not in trees:
            raise element.make_error(f"looks up {name[:40]!r}, which is not a tree; {suggest_spelling(name, trees)}")
        yield gene, labels | {"ID": trees[name].attributes["id"]}
        yield from _flatten_branch(_get_root_node(trees[name]), trees, [*lookup_stack, name], depth + 1)
    else:
        yield gene, labels
    for child in element.children:
        yield from _flatten_branch(child, trees, lookup_stack, depth + 1)


def _find_main_tree(document: TreeDocument) -> str:
    """Return the ID of the entry tree: the one that the root names, or else the likeliest unreferenced one."""
    root = document.root
    trees = document.local_trees or document.trees
    main = root.attributes.get("main_tree_to_execute", "main").lower()
    if main in (document.trees if "main_tree_to_execute" in root.attributes else trees):
        return main
    if "main_tree_to_execute" in root.attributes or not trees:
        raise root.make_error(f"has no tree {main[:40]!r} to start at; set main_tree_to_execute to a BehaviorTree's ID")
    lookups = (
        node for tree in document.trees.values() for node in tree.iter_elements() if _get_tag(node).lower() == "subtree"
    )
    referenced = {node.attributes.get("id", "").lower() for node in lookups}
    unreferenced = [name for name, tree in trees.items() if name not in referenced and tree.children] or list(trees)
    first, *others = [
        name for name in unreferenced if _find_radar_node(trees[name]) or name == "maintree"
    ] or unreferenced
    if others:
        message = "%s: no main tree is named, so it starts at %r and not at %r; set main_tree_to_execute to choose"
        logging.getLogger(__name__).warning(message, root.source_location, first[:40], others[0][:40])
    return first


def read_tree(path: Path) -> TreeBrain:
    """Return the brain in the XML file at `path`, or raise `InputError` with the file and line."""
    document = read_tree_document(path)
    tree = document.trees[main := _find_main_tree(document)]
    rows = list(
        islice(
            _flatten_branch(_get_root_node(tree), load_subtree_library() | document.trees, [main], 0),
            MAX_BRAIN_GENES + 1,
        )
    )
    if len(rows) > MAX_BRAIN_GENES:
        raise tree.make_error(f"holds more than {MAX_BRAIN_GENES:,} nodes, counting lookups; make the tree smaller")
    attributes = _get_known_attributes(document.root, [*_ROOT_ATTRIBUTES, *_RADAR_ATTRIBUTES])
    if node := _find_radar_node(tree):
        for key in attributes.keys() & _RADAR_ATTRIBUTES[1:]:  # all but "name"
            raise document.root.make_error(f"has {key}, and the main tree has a <Radar>; move it there")
        attributes = _get_known_attributes(node, list(_RADAR_ATTRIBUTES)) | attributes
    brain = TreeBrain.from_signal_genes(
        str(path), [gene for gene, _ in rows], _parse_radar(attributes, node or document.root)
    )
    brain = replace(brain, node_labels=tuple(labels for _, labels in rows), tree_id=tree.attributes.get("id", "Main"))
    return brain.with_name(attributes.get("name", path.stem))


def _parse_radar(attributes: dict[str, str], element: XmlElement) -> Radar:
    """Return the radar that `attributes` specify, with defaults for the rest. Errors point at `element`."""
    values: dict[str, Any] = Radar().model_dump() | {"capped": attributes.get("radar_capped", "true")}
    for cone, dimension in _CONE_FIELDS:
        try:
            values[cone][dimension] = float(attributes.get(f"{cone}_{dimension}", values[cone][dimension]))
        except ValueError:
            raise element.make_error(f"has a {cone}_{dimension} that is not a number; write one, such as 90") from None
    return Radar.from_mapping(values, element.source_location)


def _format_radar_ports(radar: Radar) -> dict[str, str]:
    cones = {f"{cone}_{dimension}": str(getattr(getattr(radar, cone), dimension)) for cone, dimension in _CONE_FIELDS}
    return cones | {"radar_capped": str(radar.capped).lower()}


def _build_element(
    tree: TreeBrain, signal_genes: GeneArray, start: int, subtrees: dict[str, ElementTree.Element]
) -> ElementTree.Element:
    """Return the XML for the branch of `tree` at row `start`, and add its subtrees to `subtrees`, by lower-case ID."""
    genes = tree.genes
    node_type = nodes.get_node_type(genes, start)
    ports = nodes.get_ports(signal_genes[start]) | (tree.node_labels[start] if tree.node_labels else {})
    element = ElementTree.Element(NODE_TYPES[node_type].tag, ports)
    child = start + 1
    while child < len(genes) and nodes.get_depth(genes, child) > nodes.get_depth(genes, start):
        element.append(_build_element(tree, signal_genes, child, subtrees))
        child = nodes.find_branch_end(genes, len(genes), child)
    if node_type != nodes.SUBTREE:
        element.attrib.pop("ID", None)
        return element
    body = element[0]
    element.remove(body)
    element.set("ID", _register_subtree(ports["ID"] or "subtree", body, subtrees))
    return element


def _register_subtree(name: str, body: ElementTree.Element, subtrees: dict[str, ElementTree.Element]) -> str:
    """Add `body` to `subtrees` as `name`, and return its ID. A different body under that name gets a suffix."""
    subtree = ElementTree.Element("BehaviorTree", ID=name)
    subtree.append(body)
    if ElementTree.tostring(subtrees.setdefault(name.lower(), subtree)) == ElementTree.tostring(subtree):
        return name
    return _register_subtree(f"{name}#{len(subtrees)}", body, subtrees)


def _add_node_model(root: ElementTree.Element) -> None:
    """Append to `root` the declarations of the custom node types, which editors such as Groot2 need."""
    model = ElementTree.SubElement(root, "TreeNodesModel")
    for type_index, node_type in enumerate(NODE_TYPES):
        if node_type.custom_description:
            tag = ("Action" if type_index == nodes.DO else "Condition", "Decorator", "Control")[node_type.category]
            declaration = ElementTree.SubElement(model, tag, ID=node_type.tag)
            # A sample gene with a parameter of 1 and a mask of 0 has every port of its type.
            for port in nodes.get_ports(np.array([type_index, 1, 0, 0])):
                default = {"default": _PORT_DEFAULTS[type_index, port]} if (type_index, port) in _PORT_DEFAULTS else {}
                ElementTree.SubElement(
                    declaration, "input_port", {"name": port} | default
                ).text = node_type.custom_description
    declaration = ElementTree.SubElement(model, "Decorator", ID="Radar")
    for port, value in _format_radar_ports(Radar()).items():
        ElementTree.SubElement(declaration, "input_port", name=port, default=value).text = "What the tank sees with."


def format_tree_xml(tree: TreeBrain) -> str:
    """Return the XML file content for `tree`, with its subtrees and the node model."""
    root = ElementTree.Element("root", BTCPP_format="4", main_tree_to_execute=tree.tree_id)
    trees = {tree.tree_id.lower(): (main := ElementTree.Element("BehaviorTree", ID=tree.tree_id))}
    attributes = {"name": "".join(filter(str.isprintable, tree.name))} | _format_radar_ports(tree.radar)
    ElementTree.SubElement(main, "Radar", attributes).append(_build_element(tree, tree.signal_genes, 0, trees))
    root.extend(trees.values())
    _add_node_model(root)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
