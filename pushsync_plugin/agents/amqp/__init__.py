"""RabbitMQ: the agent, and its connection to the broker."""

from pushsync_plugin.agents.amqp.agent import AmqpAgent

__all__ = ["AmqpAgent"]
