"""The model providers: settings, the three wire formats, the scripted fake, deadlines and prices."""
