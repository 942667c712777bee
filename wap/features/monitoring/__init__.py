"""What has not come, and what is wrong upstream."""
