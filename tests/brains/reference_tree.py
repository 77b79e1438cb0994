"""A reference interpreter for BehaviorTree.CPP's nodes. It is recursive, and halts branches explicitly."""

# ruff: noqa: N802 (a method is named after its node)
from arena.brains.trees.interpreter import FAILURE, RUNNING, SKIPPED, SUCCESS


class ReferenceNode:
    """`parameter` is a node's bit, count, ticks or then_skip; a Parallel's is its two counts."""

    def __init__(self, tag, parameter, children):
        self.tag = tag
        self.parameter = parameter
        self.children = [ReferenceNode(*child) for child in children]
        self.child_index = 0
        self.stored_result = None
        self.halt_branch()

    def halt_branch(self):
        self.count = self.skip_count = 0
        self.finished = {}
        if self.tag != "SequenceWithMemory":
            self.child_index = 0
        for child in self.children:
            child.halt_branch()

    def tick_node(self, blackboard):
        self.blackboard = blackboard
        self.ticked = []
        result = getattr(self, self.tag)()
        if result != RUNNING:
            self.halt_branch()
        for child in self.children:
            if child not in self.ticked:
                child.halt_branch()
        return result

    def tick_child(self, index):
        self.ticked.append(self.children[index])
        return self.children[index].tick_node(self.blackboard)

    def tick_in_order(self, continue_result):
        while self.child_index < len(self.children):
            result = self.tick_child(self.child_index)
            if result not in (continue_result, SKIPPED):
                return result
            self.child_index += 1
            self.skip_count += result == SKIPPED
        self.child_index = 0
        return SKIPPED if self.skip_count == len(self.children) else continue_result

    def repeat_on(self, repeat_result):
        result = self.tick_child(0)
        self.count += result == repeat_result
        return RUNNING if result == repeat_result and self.count != self.parameter else result

    def If(self):
        return SUCCESS if self.blackboard["sensed"] & self.parameter else FAILURE

    def Do(self):
        self.blackboard["status"] |= self.parameter[0]
        self.count += 1
        return SUCCESS if self.count == self.parameter[1] else RUNNING

    def Sequence(self):
        return self.tick_in_order(SUCCESS)

    SequenceWithMemory = Sequence

    def Fallback(self):
        return self.tick_in_order(FAILURE)

    def ReactiveSequence(self):
        self.child_index = self.skip_count = 0
        return self.Sequence()

    def ReactiveFallback(self):
        self.child_index = self.skip_count = 0
        return self.Fallback()

    def Parallel(self):
        child_count = len(self.children)
        skip_count = 0
        success_threshold, failure_threshold = (child_count if count == -1 else count for count in self.parameter)
        for index in range(child_count):
            if index not in self.finished:
                result = self.tick_child(index)
                skip_count += result == SKIPPED
                if result in (SUCCESS, FAILURE):
                    self.finished[index] = result
            successes, failures = (list(self.finished.values()).count(value) for value in (SUCCESS, FAILURE))
            if successes >= success_threshold or (
                self.parameter[0] == -1 and successes + skip_count >= success_threshold
            ):
                return SUCCESS
            if failures == failure_threshold or child_count - failures < success_threshold:
                return FAILURE
        return SKIPPED if skip_count == child_count else RUNNING

    def IfThenElse(self):
        if not self.child_index:
            if (result := self.tick_child(0)) in (RUNNING, SKIPPED):
                return result
            self.child_index = 1 if result == SUCCESS else 2
        return self.tick_child(self.child_index) if self.child_index < len(self.children) else FAILURE

    def WhileDoElse(self):
        self.child_index = 0
        return self.IfThenElse()

    def Inverter(self):
        result = self.tick_child(0)
        return {SUCCESS: FAILURE, FAILURE: SUCCESS}.get(result, result)

    def Repeat(self):
        return self.repeat_on(SUCCESS)

    def RetryUntilSuccessful(self):
        return self.repeat_on(FAILURE)

    def KeepRunningUntilFailure(self):
        return FAILURE if self.tick_child(0) == FAILURE else RUNNING

    def Timeout(self):
        self.count += 1
        return FAILURE if 0 < self.parameter < self.count else self.tick_child(0)

    def RunOnce(self):
        if self.stored_result:
            return SKIPPED if self.parameter else self.stored_result
        result = self.tick_child(0)
        self.stored_result = result if result in (SUCCESS, FAILURE) else None
        return result
