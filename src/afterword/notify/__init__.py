"""Notifications to the Feishu or Lark chat that the person has configured."""
