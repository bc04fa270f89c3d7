from trackmine.report.video import detection_video as detection_video
