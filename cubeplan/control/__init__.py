"""The runtime controller: state estimate, stages, iCEM and the real-time loop."""
