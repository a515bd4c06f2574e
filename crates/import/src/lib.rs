//! Turns HorizontalPodAutoscalers and KEDA ScaledObjects into rules.
