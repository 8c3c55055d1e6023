"""Messages to the Feishu or Lark chat that a person configured."""
