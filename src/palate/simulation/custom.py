"""A caller's own policy behind the handle that the simulator's loops call."""

from palate.kernels.contract import Handle, Interaction
from palate.policies.base import Player
from palate.policies.custom import CustomPolicy, Running
from palate.simulation.ground_truth import GroundTruth


def _learn(running: Running, interaction: Interaction) -> None:
    running.take_in(interaction.user, interaction.item, float(interaction.rating))


class CustomPlayer(Player):
    def __init__(self, policy: CustomPolicy, ground_truth: GroundTruth, seed: int) -> None:
        users = [*ground_truth.truth.users, *(f"fake profile {n + 1}" for n in range(ground_truth.fakes))]
        running = Running(policy, users, ground_truth.truth.items.to_list(), ground_truth.scale, seed)
        self.handle = Handle(running, Running.score, running, _learn, hasattr(policy, "skip"))
