//! Runs planners against a cluster: watches, the queue, the executor and leader election.
