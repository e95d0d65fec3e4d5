"""The gateway on Kubernetes, where nobody does or sees more than with kubectl.

Requests go to the API server as their caller. Whatever is read from the mirror instead passes a
SubjectAccessReview first.
"""
