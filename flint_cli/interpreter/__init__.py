"""Ψ, the head and the decoder, and the maths of relevance and regions."""
