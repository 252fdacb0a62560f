"""Inspect or skip (SAFE, arXiv 2609.17865): does an agent get the evidence on a risk before it acts?"""
