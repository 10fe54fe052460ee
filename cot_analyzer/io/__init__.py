"""Our own stores: rollouts by case, runs, tables of cases, and caches."""
