def read_episodes(): pass
