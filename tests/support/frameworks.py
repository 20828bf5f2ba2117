"""The OpenAI Agents SDK and Pydantic AI behind one face, each with a scripted model."""

import json

import agents
import pydantic_ai
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic_ai import messages
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel

from interlock.client.openai_agents import guard_tool
from interlock.client.pydantic_ai import GuardedToolset

# It would send each run to OpenAI.
agents.set_tracing_disabled(True)


class OpenAI:
    def __init__(self, client, function, thread, *, pauses=False, timeout=None):
        tool = agents.function_tool(function, needs_approval=pauses, timeout=timeout)
        self._tool, self._config = guard_tool(tool, client), agents.RunConfig(group_id=thread)
        self.history = []

    def _agent(self, *calls):
        steps = [[function_call(self._tool.name, args, call_id=id)] for id, args in calls]
        model = ScriptedModel([*steps, [assistant_message("Done.")]])
        return agents.Agent(name="clerk", model=model, tools=[self._tool])

    async def _run(self, args):
        given = [*self.history, {"role": "user", "content": "Go."}]
        agent = self._agent(("call_0", args))
        return await agents.Runner.run(agent, given, run_config=self._config)

    async def turn(self, **args):
        """The next turn of the conversation, with one call. Returns what the model was told."""
        result = await self._run(args)
        self.history = result.to_input_list()
        return self._told(result)

    async def pause(self, **args):
        return (await self._run(args)).to_state().to_string()

    async def resume(self, saved):
        agent = self._agent()
        state = await agents.RunState.from_string(agent, saved)
        state.approve(*state.get_interruptions())
        return self._told(await agents.Runner.run(agent, state, run_config=self._config))

    @staticmethod
    def _told(result):
        outputs = [i for i in result.new_items if isinstance(i, agents.ToolCallOutputItem)]
        return str(outputs[-1].output)

    @classmethod
    async def through_mcp(cls, url, headers, tool, args):
        params = {"url": url, "headers": headers, "timeout": 60}
        async with MCPServerStreamableHttp(params, client_session_timeout_seconds=60) as server:
            steps = [[function_call(tool, args, call_id="call_0")], [assistant_message("Done.")]]
            agent = agents.Agent(name="clerk", model=ScriptedModel(steps), mcp_servers=[server])
            return cls._told(await agents.Runner.run(agent, "Go."))


class PydanticAI:
    def __init__(self, client, function, thread, *, pauses=False, timeout=None):
        tools = pydantic_ai.FunctionToolset([function], requires_approval=pauses, timeout=timeout)
        self._name, self._thread, self.history = function.__name__, thread, []
        self._agent = pydantic_ai.Agent(
            FunctionModel(self._reply),
            toolsets=[GuardedToolset(tools, client)],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )

    @staticmethod
    async def _reply(history, _):
        """A prompt is the call to propose."""
        last = history[-1].parts[-1]
        if not isinstance(last, messages.UserPromptPart):
            return messages.ModelResponse([messages.TextPart("Done.")])
        return messages.ModelResponse([messages.ToolCallPart(*json.loads(last.content), "call_0")])

    async def _run(self, args):
        prompt = json.dumps([self._name, args])
        return await self._agent.run(
            prompt, message_history=self.history, conversation_id=self._thread
        )

    async def turn(self, **args):
        result = await self._run(args)
        self.history = result.all_messages()
        return self._told(result)

    async def pause(self, **args):
        return (await self._run(args)).all_messages_json()

    async def resume(self, saved):
        history = messages.ModelMessagesTypeAdapter.validate_json(saved)
        approved = pydantic_ai.DeferredToolResults(approvals={"call_0": True})
        result = await self._agent.run(message_history=history, deferred_tool_results=approved)
        return self._told(result)

    @staticmethod
    def _told(result):
        return str(result.all_messages()[-2].parts[0].content)

    @classmethod
    async def through_mcp(cls, url, headers, tool, args):
        toolset = MCPToolset(url, headers=headers, init_timeout=60)
        agent = pydantic_ai.Agent(FunctionModel(cls._reply), toolsets=[toolset])
        return cls._told(await agent.run(json.dumps([tool, args])))
