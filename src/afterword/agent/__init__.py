"""What every host shares: turn policy, tools and rules."""
