"""The program of a compile service that runs as the plugin's child. Its life is one conversation."""

from rocm_ep._plugin.conversation import Conversation

answer = Conversation().answer
